/* The program's calls into the driver: launches, copies, and waits for the GPU. */
#include "counters/counters.h"
#include "host/host.h"

/* In three groups: always followed, followed while launches are, and followed while they are recorded. */
enum Role { IGNORED, CAPTURE, CAPTURE_END, LOAD, LAUNCH, LAUNCH_COOPERATIVE, LAUNCH_EX, LAUNCH_GRAPH, WAIT, COPY };
enum { MAX_CALLBACKS = 2048, MAX_SHAPES = 1 << 20, BLOCKED_NS = 20000 };

/* Found by name, which also finds the variants that later drivers add (_v2, _ptsz). The first match wins. */
static const struct { const char *stem; enum Role role; } stems[] = {
    {"cuLaunchKernelEx", LAUNCH_EX}, {"cuLaunchKernel", LAUNCH}, {"cuLaunchCooperativeKernel", LAUNCH_COOPERATIVE},
    {"cuGraphLaunch", LAUNCH_GRAPH}, {"cuCtxSynchronize", WAIT}, {"cuStreamSynchronize", WAIT},
    {"cuEventSynchronize", WAIT},    {"cuMemFree", WAIT},        {"cuMemAlloc", WAIT},
    {"cuMemAllocHost", WAIT},        {"cuMemHostAlloc", WAIT},   {"cuMemHostRegister", WAIT},
    {"cuMemCreate", WAIT},           {"cuModuleLoad", LOAD},     {"cuModuleLoadData", LOAD},
    {"cuModuleLoadDataEx", LOAD},    {"cuModuleLoadFatBinary", LOAD},
    {"cuStreamBeginCapture", CAPTURE}, {"cuStreamBeginCaptureToGraph", CAPTURE}, {"cuStreamEndCapture", CAPTURE_END},
};
static const uint32_t resources[] = {RESOURCE_CONTEXT_CREATED, RESOURCE_CONTEXT_ENDING, RESOURCE_MODULE_LOADED,
                                     RESOURCE_MODULE_UNLOADING, HOST_RESOURCES};

static uint8_t roles[MAX_CALLBACKS];
static void *subscriber;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map launches_by_shape;
static atomic_int captures;
static __thread Launch launch;

static enum Role role_of(const char *function) {
  for (size_t i = 0; i < COUNT(stems); i++) {
    size_t length = strlen(stems[i].stem);
    if (!strncmp(function, stems[i].stem, length) && strchr("_", function[length])) return stems[i].role;
  }
  return !strncmp(function, "cuMemcpy", 8) || !strncmp(function, "cuMemset", 8) ? COPY : IGNORED;
}

/* Each call into the driver from here costs the program time, so none is made for an ordinary launch. */
static int device_of(const ApiCall *call) {
  static __thread struct { void *context; uint32_t id; int device; } last;
  if (last.context != call->context || last.id != call->context_id) {
    api.cuCtxGetDevice(&last.device);
    last.context = call->context, last.id = call->context_id;
  }
  return last.device;
}

static void describe_kernel(const ApiCall *call, const LaunchConfig *config, void *function, void **arguments, void **extra) {
  launch.symbol = call->symbol ? call->symbol : "unnamed";
  launch.config = *config;
  describe_function(&launch, function, arguments, extra);
  launch.shape = hash_word(launch.identity, config->shared_bytes);
  for (int axis = 0; axis < 3; axis++)
    launch.shape = hash_word(launch.shape, (uint64_t)config->grid[axis] << 32 | config->block[axis]);
}

static void describe_launch(const ApiCall *call, enum Role role) {
  launch = (Launch){.context = call->context, .correlation = call->correlation, .resources = {-1, -1, -1}};
  launch.device = device_of(call);
  launch.shape = launch.identity = device_identity(launch.device);
  const LaunchExParameters *ex = call->parameters;
  const LaunchParameters *plain = call->parameters;
  const GraphLaunchParameters *graph = call->parameters;
  if (role == LAUNCH_GRAPH) {
    launch.config.stream = graph->stream;
    launch.shape = launch.identity = hash_word(launch.identity, (uintptr_t)graph->graph);
  } else if (role != LAUNCH_EX) {
    describe_kernel(call, &plain->config, plain->function, plain->arguments, role == LAUNCH ? plain->extra : NULL);
  } else if (ex->config) {
    describe_kernel(call, ex->config, ex->function, ex->arguments, ex->extra);
  }
  if (!launch.config.stream && strstr(call->function, "_ptsz")) launch.config.stream = (void *)2; /* CU_STREAM_PER_THREAD */
  pthread_mutex_lock(&lock);
  if (launches_by_shape.used < MAX_SHAPES) launch.ordinal = (*map_at(&launches_by_shape, launch.shape))++;
  pthread_mutex_unlock(&lock);
}

bool is_capturing(void) { return captures > 0; }

/* A launch that a graph captures runs nothing now. */
static bool is_captured(void) {
  int status = 0;
  return is_capturing() && (api.cuStreamIsCapturing(launch.config.stream, &status) || status);
}

static void on_launch(const ApiCall *call, enum Role role) {
  static __thread bool captured;
  if (!call->at_exit) {
    describe_launch(call, role);
    if ((captured = is_captured())) return (void)stack_here();
    director_before_launch(&launch);
    if ((launch.recorded = recording)) *call->scratch = now_ns(), launch.stack = stack_here();
    plan_before_launch(&launch);
    passes_before_launch(&launch);
    return;
  }
  if (captured) return;
  passes_after_launch();
  plan_after_launch(&launch), standby_after_launch();
  if (*call->result) return;
  ledger_tally(&launch);
  if (!launch.recorded) return;
  Event event = {
      .kind = EVENT_CALL, .start_ns = *call->scratch, .end_ns = now_ns(), .key = launch.shape, .detail = launch.signature,
      .ordinal = launch.ordinal, .number = launch.number, .correlation = call->correlation, .lane = thread_id(),
      .device = launch.device, .local_bytes = launch.resources.local_bytes, .variant = launch.variant, .stack = launch.stack,
  };
  emit(&event, NULL);
}

static void on_wait_or_copy(const ApiCall *call, enum Role role) {
  static __thread uint32_t stack;
  if (!call->at_exit) return (void)(*call->scratch = now_ns(), stack = recording ? stack_here() : 0);
  if (!recording) return;
  Event event = {.kind = EVENT_CALL, .start_ns = *call->scratch, .end_ns = now_ns(), .lane = thread_id(), .stack = stack};
  event.device = device_of(call);
  event.correlation = call->correlation;
  if (role == COPY) emit(&event, NULL);
  /* A copy to pageable memory waits for the GPU even when it is called asynchronous. */
  bool blocked = event.end_ns - event.start_ns > BLOCKED_NS && strstr(call->function, "DtoH");
  event.kind = EVENT_WAIT;
  if (role == WAIT || blocked) emit(&event, call->function);
}

static void on_capture(const ApiCall *call, enum Role role) {
  if (role == CAPTURE && !call->at_exit) director_before_capture(), atomic_fetch_add(&captures, 1), host_capture(true);
  bool over = call->at_exit && (role == CAPTURE_END || *call->result);
  if (over && captures > 0) atomic_fetch_sub(&captures, 1), host_capture(false);
}

static void on_load(const ApiCall *call) {
  if (!call->at_exit) note_module(NULL);
  else if (!*call->result) note_module(*((const ModuleLoadParameters *)call->parameters)->module);
}

static void on_call(const ApiCall *call, enum Role role) {
  static __thread uint32_t entered; /* callbacks may be switched on in the middle of a call */
  if (role == CAPTURE || role == CAPTURE_END) return on_capture(call, role);
  if (role == LOAD) return on_load(call);
  if (!call->at_exit) describe_devices(), entered = call->correlation;
  if (entered == call->correlation) (role >= WAIT ? on_wait_or_copy : on_launch)(call, role);
}

static void on_resource(uint32_t id, const Resource *resource) {
  if (id == RESOURCE_CONTEXT_CREATED) standby_begin(resource->context);
  if (id == RESOURCE_CONTEXT_ENDING) standby_end(), plan_context_ending(), director_context_ending(resource->context);
  if (id == RESOURCE_MODULE_LOADED) note_cubin(resource->module);
  host_on_resource(id, resource);
}

static void on_callback(void *unused, uint32_t domain, uint32_t id, const void *data) {
  if (domain == DOMAIN_STATE) note("abandoned"); /* CUPTI now ends itself, and calls back no more */
  if (domain == DOMAIN_RESOURCE && id == RESOURCE_MODULE_UNLOADING) forget_functions();
  /* The tracer's own question about a function may be what loads its module. */
  if (domain == DOMAIN_RESOURCE && (id == RESOURCE_MODULE_LOADED || id == RESOURCE_MODULE_LAUNCHED)) stalls_on_module(data);
  if (inside) return;
  inside = true;
  if (domain == DOMAIN_RESOURCE) on_resource(id, data);
  if (domain == DOMAIN_DRIVER && id < MAX_CALLBACKS && roles[id]) on_call(data, roles[id]);
  inside = false;
}

bool calls_subscribe(void) {
  if (!CUPTI(cuptiSubscribe, &subscriber, on_callback, NULL)) return subscriber = NULL, false;
  const char *function;
  for (uint32_t id = 1; id < MAX_CALLBACKS; id++)
    if (!api.cuptiGetCallbackName(DOMAIN_DRIVER, id, &function) && function) roles[id] = role_of(function);
  map_clear(&launches_by_shape);
  forget_functions();
  captures = 0;
  for (size_t i = 0; i < COUNT(resources); i++) api.cuptiEnableCallback(1, subscriber, DOMAIN_RESOURCE, resources[i]);
  api.cuptiEnableCallback(1, subscriber, DOMAIN_STATE, STATE_FATAL_ERROR);
  return true;
}

void calls_enable(enum Calls which) {
  enum Role last = which == ALL_CALLS ? COPY : which == LAUNCH_CALLS ? LAUNCH_GRAPH : LOAD;
  for (uint32_t id = 1; subscriber && id < MAX_CALLBACKS; id++)
    if (roles[id]) api.cuptiEnableCallback(roles[id] <= last, subscriber, DOMAIN_DRIVER, id);
}

void calls_watch_modules(bool on) {
  if (subscriber) api.cuptiEnableCallback(on, subscriber, DOMAIN_RESOURCE, RESOURCE_MODULE_LAUNCHED);
}

void calls_unsubscribe(void) {
  if (subscriber) api.cuptiUnsubscribe(subscriber);
  subscriber = NULL;
}
