// The driver, CUPTI's tracing, and what a test's program calls.
#include "standin.h"

namespace {
union Record { KernelRecord kernel; CUpti_ActivityMemcpy6 copy; CUpti_ActivityMemset4 fill; CUpti_ActivityMemcpyPtoP4 peer; };

auto& records = *new std::vector<Record>;
auto& names = *new std::set<std::string>;
auto& enabled = *new std::set<int>;
auto& callbacks = *new std::set<uint32_t>;
auto& graph = *new std::vector<Kernel>;
CUpti_CallbackFunc subscriber;
CUpti_BuffersCallbackRequestFunc lend;
CUpti_BuffersCallbackCompleteFunc take;
CUpti_TimestampCallbackFunc clock_ns = []() -> uint64_t {
  timespec now;
  return clock_gettime(CLOCK_REALTIME, &now), now.tv_sec * 1000000000ull + now.tv_nsec;
};
std::atomic<uint32_t> last_correlation;
std::map<unsigned, uint64_t>& stream_free_ns = *new std::map<unsigned, uint64_t>;
bool modules_watched, capturing;
bool fatal_errors_watched, failed;
size_t graphs_made;
uint64_t buffer;  // the number of the one whose address kernels get
int device;

template <class Body>
void api_call(uint32_t id, const char* function, const char* symbol, const void* parameters, Body body) {
  CUresult result = CUDA_SUCCESS;
  uint64_t scratch = 0;
  CUpti_CallbackData data{CUPTI_API_ENTER, function, parameters, &result, symbol, context, 1u + device, &scratch, ++last_correlation};
  auto listener = [&] { std::lock_guard guard(lock); return callbacks.count(id) ? subscriber : nullptr; };
  if (auto callback = listener()) callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  { std::lock_guard guard(lock); body(data.correlationId); }
  data.callbackSite = CUPTI_API_EXIT;
  if (auto callback = listener()) callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

// A node's handle is its id: the graph's number, then its own. The captured graph is 1, and the executable one 2.
void announce_node(CUpti_CallbackId id, uint64_t node, uint64_t original = 0) {
  CUpti_GraphData data{};
  data.node = reinterpret_cast<CUgraphNode>(node), data.originalNode = reinterpret_cast<CUgraphNode>(original);
  CUpti_ResourceData resource{context, {}, &data};
  if (subscriber) subscriber(nullptr, CUPTI_CB_DOMAIN_RESOURCE, id, &resource);
}

template <class R>
void place(R& record, CUpti_ActivityKind kind, unsigned stream, uint64_t duration_ns, uint32_t correlation) {
  record.kind = kind, record.streamId = stream, record.correlationId = correlation, record.deviceId = device;
  record.start = std::max(stream_free_ns[stream], clock_ns()) + 1000;
  stream_free_ns[stream] = record.end = record.start + duration_ns;
}

void execute(const Kernel& kernel, unsigned stream, uint32_t correlation, uint64_t node) {
  load_function(kernel.name);
  if (!node && is_sampling_instructions()) show_launch_to_sampler();
  if (modules_watched) show_module(CUPTI_CBID_RESOURCE_MODULE_PROFILED);
  if (is_replayed(kernel, node)) return;  // like CUPTI, it writes no record then
  Record stored{};
  KernelRecord& record = stored.kernel;
  place(record, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, stream, kernel.duration_ns, correlation);
  show_to_counters(kernel, record.start);
  record.name = kernel.name, record.gridX = kernel.blocks, record.gridY = record.gridZ = 1;
  record.blockX = 128, record.blockY = 2, record.blockZ = 1, record.registersPerThread = 40;
  record.staticSharedMemory = 512, record.dynamicSharedMemory = 1024, record.graphNodeId = node;
  if (enabled.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) records.push_back(stored);
}

}  // namespace

void tell_of_resource(uint32_t id, const CUpti_ResourceData* resource) {
  if (subscriber) subscriber(nullptr, CUPTI_CB_DOMAIN_RESOURCE, id, resource);
}

extern "C" {
// What a test's program calls.
void standin_initialise() {
  const char* path = getenv("CUDA_INJECTION64_PATH");
  static pid_t initialised;
  if (path && std::exchange(initialised, getpid()) != getpid()) reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
  CUpti_ResourceData resource{context};
  tell_of_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &resource);
}

void standin_launch(const char* name, unsigned blocks, uint64_t duration_ns, uint64_t size, unsigned stream) {
  const char* handle;  // what follows a # makes another build of the same name
  { LOCKED; handle = names.insert(name).first->c_str(), name = names.emplace(name, strcspn(name, "#")).first->c_str(); }
  Kernel kernel{name, blocks, duration_ns, size};
  static auto memory = reinterpret_cast<uint64_t>(mmap(nullptr, 1ull << 32, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  uint64_t address = memory + 512 * buffer;
  void* arguments[] = {&address, &size};
  auto function = reinterpret_cast<CUfunction>(const_cast<char*>(handle));
  auto body = [&](uint32_t correlation) { capturing ? graph.push_back(kernel) : execute(kernel, stream, correlation, 0); };
  CUlaunchConfig config{blocks, 1, 1, 128, 2, 1, 1024};
  cuLaunchKernelEx_params ex{&config, function, arguments};
  cuLaunchKernel_params plain{function, blocks, 1, 1, 128, 2, 1, 1024, nullptr, arguments};
  if (strstr(name, "gemm")) api_call(ID(cuLaunchKernelEx), "cuLaunchKernelEx", name, &ex, body);
  else api_call(ID(cuLaunchKernel), "cuLaunchKernel", name, &plain, body);
  if (capturing) announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, (1ull << 32) + graph.size() - 1);
}

void standin_push(const char* name) { nvtxRangePushA(name); }
void standin_pop() { nvtxRangePop(); }

void standin_other_ranges() {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t attributes{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  nvtxRangeId_t id = nvtxRangeStartA("started");
  nvtxDomainRangePushEx(domain, &attributes);
  nvtxRangePushW(L"wide \u00b5 \u2192 \U0001f680");
  nvtxDomainRangePop(domain);
  nvtxRangeEnd(id);
  nvtxRangePop();
  nvtxRangePop();
}

// As NCCL ends the range of a communicator's start. The ranges inside it have their names in their payloads.
void standin_payload_ranges() {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t attributes{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = "pushed";
  nvtxDomainRangePushEx(domain, &attributes);
  nvtxRangePushPayload(domain, nullptr, 0);
  nvtxDomainRangePop(domain);
  usleep(20000);
  nvtxRangePopPayload(domain, nullptr, 0);
  attributes.message.ascii = "started";
  nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, &attributes), nullptr, 0);
}

void standin_capture(bool on) {
  if (on) api_call(ID(cuStreamBeginCapture_v2), "cuStreamBeginCapture_v2", nullptr, nullptr, [](uint32_t) {});
  capturing = on;
  if (!on) api_call(ID(cuStreamEndCapture), "cuStreamEndCapture", nullptr, nullptr, [](uint32_t) { graphs_made++; });
  for (size_t node = 0; !on && node < graph.size(); node++)
    announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, (2ull << 32) + node, (1ull << 32) + node);
}

void standin_use_buffer(uint64_t number) { buffer = number; }
void standin_set_device(int ordinal) { device = ordinal; }
void standin_take_records() { take = [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) { free(buffer); }; }

void standin_fail(bool says_so) {
  CUpti_StateData state{};
  if (says_so && fatal_errors_watched) subscriber(nullptr, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
  subscriber = nullptr, enabled.clear(), failed = true;
}

void standin_launch_graph() {
  cuGraphLaunch_params parameters{reinterpret_cast<CUgraphExec>(graphs_made)};
  api_call(ID(cuGraphLaunch), "cuGraphLaunch", nullptr, &parameters, [](uint32_t correlation) {
    for (size_t node = 0; node < graph.size(); node++) execute(graph[node], 7, correlation, (2ull << 32) + node);
  });
}

void standin_copies(uint64_t bytes) {
  api_call(ID(cuMemcpyHtoDAsync_v2), "cuMemcpyHtoDAsync_v2", nullptr, nullptr, [=](uint32_t correlation) {
    if (!enabled.count(CUPTI_ACTIVITY_KIND_MEMCPY)) return;
    Record copy{}, fill{}, peer{};
    place(copy.copy, CUPTI_ACTIVITY_KIND_MEMCPY, 7, 5000, correlation);
    place(fill.fill, CUPTI_ACTIVITY_KIND_MEMSET, 7, 2000, correlation);
    place(peer.peer, CUPTI_ACTIVITY_KIND_MEMCPY2, 7, 3000, correlation);
    copy.copy.bytes = fill.fill.bytes = peer.peer.bytes = bytes;
    copy.copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, copy.copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    peer.peer.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, copy.copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    records.insert(records.end(), {copy, fill, peer});
  });
}

void standin_synchronize() { api_call(ID(cuStreamSynchronize), "cuStreamSynchronize", nullptr, nullptr, [](uint32_t) {}); }

// The driver.
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int*, CUfunction_attribute, CUfunction) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute which, CUkernel kernel, CUdevice) {
  if (which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) return *value = 512, CUDA_SUCCESS;
  if (which == CU_FUNC_ATTRIBUTE_NUM_REGS) return *value = 40, CUDA_SUCCESS;
  return *value = which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES && strstr((char*)kernel, "spills") ? 96 : 0, CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) { return *count = 2, CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* current) { return *current = context, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* ordinal) { return *ordinal = device, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuFuncGetModule(CUmodule*, CUfunction) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuEventCreate(CUevent* event, unsigned) { return *event = reinterpret_cast<CUevent>(new uint64_t), CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { return delete reinterpret_cast<uint64_t*>(event), CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) { return *active = 1, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* primary, CUdevice) { return *primary = context, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuFuncGetParamInfo(CUfunction, size_t, size_t*, size_t*) { return CUDA_ERROR_INVALID_HANDLE; }

CUresult cuCtxSynchronize() {
  if (capturing) abort();  // the driver would void the capture
  if (is_set("STANDIN_NEVER_IDLE")) pause();
  return is_set("STANDIN_FAULT") ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream) {
  LOCKED;
  return *reinterpret_cast<uint64_t*>(event) = std::max(stream_free_ns[7], clock_ns()), CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float* ms, CUevent start, CUevent end) {
  return *ms = (*reinterpret_cast<uint64_t*>(end) - *reinterpret_cast<uint64_t*>(start)) / 1e6, CUDA_SUCCESS;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) { return cuEventElapsedTime_v2(ms, start, end); }

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice ordinal) {
  memset(uuid, 0x11 * (1 + (is_set("STANDIN_SWAP_DEVICES") ? 1 - ordinal : ordinal)), sizeof *uuid);
  return CUDA_SUCCESS;
}

CUresult cuKernelGetParamInfo(CUkernel, size_t index, size_t* offset, size_t* bytes) {
  return *offset = 8 * index, *bytes = 8, index < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

// CUPTI's tracing.
CUptiResult cuptiGetVersion(uint32_t* version) { return *version = is_set("STANDIN_NEWER") ? 130202 : 130001, OK; }
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) { return *id = reinterpret_cast<uint64_t>(node), OK; }
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return subscriber = nullptr, OK; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  LOCKED;
  if (failed) return CUPTI_ERROR_HARDWARE_BUSY;
  return is_sampling_instructions() ? CUPTI_ERROR_NOT_COMPATIBLE : (enabled.insert(kind), OK);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { LOCKED; return enabled.erase(kind), OK; }
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc now) { return clock_ns = now, OK; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) { return *count = 0, OK; }

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) *text = "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES";
  if (result == CUPTI_ERROR_HARDWARE_BUSY) *text = "CUPTI_ERROR_HARDWARE_BUSY";
  return OK;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  if (subscriber || is_set("STANDIN_SUBSCRIBED")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return *handle = reinterpret_cast<CUpti_SubscriberHandle>(1), subscriber = callback, OK;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  LOCKED;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_PROFILED) modules_watched = on;
  if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) fatal_errors_watched = on;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) on ? void(callbacks.insert(id)) : void(callbacks.erase(id));
  return OK;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, uint32_t id, const char** name) {
#define NAME(function) if (id == ID(function)) return *name = #function, OK;
  NAME(cuLaunchKernel) NAME(cuLaunchKernelEx) NAME(cuGraphLaunch) NAME(cuMemcpyHtoDAsync_v2) NAME(cuStreamSynchronize)
  NAME(cuStreamBeginCapture_v2) NAME(cuStreamEndCapture)
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc done) {
  return lend = request, take = done, OK;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  LOCKED;
  for (auto [stream, free_ns] : stream_free_ns)
    if (free_ns > clock_ns() && flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return OK;
  for (size_t first = 0, bytes, count; first < records.size(); first += count) {
    uint8_t* buffer;
    lend(&buffer, &bytes, &count);
    count = std::min(bytes / sizeof(Record), records.size() - first);
    memcpy(buffer, &records[first], count * sizeof(Record));
    take(nullptr, 0, buffer, bytes, count * sizeof(Record));
  }
  return records.clear(), OK;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Record) : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + bytes ? OK : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

}
