// CUPTI's PC sampling. It plays back the file STANDIN_SAMPLES: a checksum, function, offset, reason and count a line.
#include "standin.h"

#include <cupti_pcsampling.h>

#include <fstream>

namespace {
struct Sample { uint64_t checksum, offset; std::string function, reason; uint32_t count; };

auto& reasons = *new std::vector<std::string>{"smsp__pcsamp_sample_count"};
auto& pending = *new std::vector<Sample>;
std::set<uint32_t>& chosen = *new std::set<uint32_t>;
auto& loaded = *new std::string;
CUpti_PCSamplingData* buffer;
size_t next;
auto &launched = *new std::set<std::string>, &known = *new std::set<std::string>;
bool enabled, continuous, met;

uint32_t index_of(const std::string& reason) {
  std::string name = "smsp__pcsamp_warps_issue_stalled_" + reason;
  if (!std::count(reasons.begin(), reasons.end(), name)) reasons.insert(reasons.end(), {name, name + "_not_issued"});
  return std::find(reasons.begin(), reasons.end(), name) - reasons.begin();
}

// A few at a time, so that the caller must ask for the rest.
void fill(CUpti_PCSamplingData* data) {
  data->nonUsrKernelsTotalSamples = 0;
  for (data->totalNumPcs = 0; next < pending.size() && data->totalNumPcs < std::min<size_t>(data->collectNumPcs, 1000); next++) {
    Sample& sample = pending[next];
    if (!known.count(sample.function)) {
      if (launched.count(sample.function)) data->nonUsrKernelsTotalSamples = 100;
      continue;
    }
    CUpti_PCSamplingPCData& pc = data->pPcData[data->totalNumPcs++];
    pc.cubinCrc = sample.checksum, pc.pcOffset = sample.offset, pc.functionName = sample.function.data();
    pc.functionIndex = std::hash<std::string>()(sample.function), pc.stallReasonCount = 0;
    for (uint32_t index : {0u, index_of(sample.reason), index_of(sample.reason) + 1})
      if (chosen.count(index)) pc.stallReason[pc.stallReasonCount++] = {index, sample.count};
  }
  data->totalSamples = pending.empty() ? 0 : 100;
  data->remainingNumPcs = pending.size() - next;
}
}  // namespace

extern "C" {
void standin_fail(bool says_so);

#define SAMPLER(function, type) \
  CUptiResult function(type* p) { if (p->size != type##Size || p->ctx != context) return CUPTI_ERROR_INVALID_PARAMETER;

SAMPLER(cuptiPCSamplingEnable, CUpti_PCSamplingEnableParams)
  if (is_set("STANDIN_DENIED")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (is_set("STANDIN_BUSY")) abort();  // CUPTI would agree, and may then stop recording
  if (enabled) return CUPTI_ERROR_HARDWARE_BUSY;
  pending.clear(), next = 0, index_of("wait");
  std::ifstream file(getenv("STANDIN_SAMPLES") ?: "");
  for (Sample each; file >> each.checksum >> each.function >> each.offset >> each.reason >> each.count;)
    index_of(each.reason), pending.push_back(each);
  return enabled = true, OK;
}

SAMPLER(cuptiPCSamplingDisable, CUpti_PCSamplingDisableParams)
  if (is_set("STANDIN_NEWER") && !buffer) return CUPTI_ERROR_INVALID_OPERATION;
  return enabled = false, buffer = nullptr, OK;
}

SAMPLER(cuptiPCSamplingGetNumStallReasons, CUpti_PCSamplingGetNumStallReasonsParams) return *p->numStallReasons = reasons.size(), OK; }
SAMPLER(cuptiPCSamplingStart, CUpti_PCSamplingStartParams)
  if (is_set("STANDIN_OVERTAKEN")) return standin_fail(false), CUPTI_ERROR_HARDWARE_BUSY;
  return buffer && continuous ? OK : CUPTI_ERROR_INVALID_OPERATION;
}

SAMPLER(cuptiPCSamplingStop, CUpti_PCSamplingStopParams) return fill(buffer), OK; }

SAMPLER(cuptiPCSamplingGetStallReasons, CUpti_PCSamplingGetStallReasonsParams)
  for (size_t k = 0; k < p->numStallReasons; k++) p->stallReasonIndex[k] = k, strcpy(p->stallReasons[k], reasons[k].c_str());
  return OK;
}

SAMPLER(cuptiPCSamplingSetConfigurationAttribute, CUpti_PCSamplingConfigurationInfoParams)
  for (auto* each = p->pPCSamplingConfigurationInfo; each < p->pPCSamplingConfigurationInfo + p->numAttributes; each++) {
    const auto& data = each->attributeData;
#define IS(name) (each->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##name)
    if (IS(SAMPLING_PERIOD) && (data.samplingPeriodData.samplingPeriod < 5 || data.samplingPeriodData.samplingPeriod > 31)) abort();
    if (IS(COLLECTION_MODE)) continuous = data.collectionModeData.collectionMode == CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS;
    if (IS(SAMPLING_DATA_BUFFER)) buffer = static_cast<CUpti_PCSamplingData*>(data.samplingDataBufferData.samplingDataBuffer);
    if (IS(STALL_REASON)) chosen = {data.stallReasonData.pStallReasonIndex, data.stallReasonData.pStallReasonIndex + data.stallReasonData.stallReasonCount};
  }
  return buffer && buffer->size == sizeof *buffer ? OK : CUPTI_ERROR_INVALID_PARAMETER;
}

SAMPLER(cuptiPCSamplingGetData, CUpti_PCSamplingGetDataParams)
  auto data = static_cast<CUpti_PCSamplingData*>(p->pcSamplingData);
  if ((data->hardwareBufferFull = is_set("STANDIN_OVERFLOW"))) return CUPTI_ERROR_OUT_OF_MEMORY;
  return fill(data), OK;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* p) {
  return p->size == CUpti_GetCubinCrcParamsSize ? (p->cubinCrc = p->cubinSize, OK) : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiFinalize() { return known.clear(), met = false, OK; }

void standin_load_module(const char* cubin, size_t bytes) {
  loaded.assign(cubin, bytes);
  show_module(CUPTI_CBID_RESOURCE_MODULE_LOADED);
}
}

// As on a GPU: the first direct launch that any of the counters see decides in which functions samples are placed.
void show_launch_to_sampler() {
  if (!std::exchange(met, true) && enabled) known = launched;
}

// All functions are in one module. One that is new after that has its only chance now.
void load_function(const char* name) {
  if (launched.insert(name).second && met && enabled) known.insert(name);
}

bool is_sampling_instructions() { return enabled; }

void show_module(uint32_t id) {
  CUpti_ModuleResourceData module{1, loaded.size(), loaded.data()};
  CUpti_ResourceData resource{context, {}, &module};
  if (!loaded.empty()) tell_of_resource(id, &resource);
}
