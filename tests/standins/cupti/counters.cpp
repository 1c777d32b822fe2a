// CUPTI's range profiler and PM sampler.
#include "standin.h"

namespace {
struct Host { const uint8_t* availability; bool samples; std::vector<std::string> metrics; bool spoilt; };
struct Range { std::string name; std::vector<Kernel> kernels; };

auto& ranges = *new std::vector<Range>;
auto& sampled = *new std::vector<std::pair<uint64_t, Kernel>>;
bool destroyed;
struct Globals { ~Globals() { destroyed = true; } };
Range* open_range;
bool profiling, replays, sampling, sampler_enabled;
size_t max_ranges, max_samples;
uint64_t interval_ns;
const uint8_t* session_config;

double counter(const std::string& metric, const Kernel& kernel) {
  bool tensor = strstr(kernel.name, "gemm");
  if (metric == "gpu__time_duration.sum") return kernel.duration_ns;
  if (metric == "sm__cycles_elapsed.avg.per_second") return 1.7e9;
  if (metric == "dram__bytes_read.sum") return kernel.size;
  if (metric == "dram__bytes_write.sum") return replays ? 20e6 : 0;  // what the profiler left in L2
  if (metric == "gpc__cycles_elapsed.avg") return 1.7 * kernel.duration_ns;
  if (metric == "sm__inst_executed_realtime.sum") return kernel.size / 8;
  if (metric == "sm__pipe_tensor_cycles_active_realtime.avg") return tensor ? 100.0 * kernel.size * 4 / 132 / 4096 : 0;
  if (metric == "lts__t_sectors_srcunit_tex.sum") return kernel.size * (strstr(kernel.name, "stores") ? 2 : 1) / 32.0;
  if (metric == "lts__t_sectors_srcunit_tex_op_read.sum") return kernel.size / 32.0;
  if (metric == "smsp__inst_executed.sum") return kernel.size / 8;
  if (metric == "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum") return tensor ? 0 : kernel.size;
  if (metric == "smsp__thread_inst_executed_per_inst_executed.ratio") return 32;
  bool doubles = strstr(kernel.name, "dmma");
  if (metric.find("sm__pipe_tensor_cycles_active") == 0) return tensor || doubles ? 80 : 1;  // constants pass through it
  if (metric.find("sm__pipe_tensor_type_") == 0) return tensor ? 80 : 0;
  if (metric.find("sm__ops_path_tensor_src_fp64") == 0) return doubles ? 10.0 * kernel.size : 0;
  if (metric.find("sm__ops_path_tensor_src_bf16") == 0) return tensor ? 100.0 * kernel.size : 0;
  return 0;
}

// As on a GPU, a range that the caller pushes and pops lasts longer than its kernel, which dilutes its shares of peak.
double total(const std::string& metric, const Range& range) {
  double sum = 0, busy_ns = 0, overhead_ns = replays ? 0 : 25000;
  for (const Kernel& kernel : range.kernels) sum += counter(metric, kernel), busy_ns += kernel.duration_ns;
  if (metric == "gpu__time_duration.sum") return sum + overhead_ns;
  return metric.find("sustained_elapsed") == metric.npos ? sum : sum * busy_ns / (busy_ns + overhead_ns);
}

// The sampler's clock is a microsecond behind that of the records.
uint64_t sample_start_ns(size_t index) { return sampled.at(0).first - 1000 - 5 * interval_ns / 2 + index * interval_ns; }

double sample(const std::string& metric, size_t index) {
  if (metric == "gpc__cycles_elapsed.avg") return 1.7 * interval_ns;
  double sum = 0;
  uint64_t from_ns = sample_start_ns(index) + 1000;
  for (const auto& [start_ns, kernel] : sampled) {
    int64_t overlap_ns = std::min(from_ns + interval_ns, start_ns + kernel.duration_ns) - std::max(from_ns, start_ns);
    if (overlap_ns > 0) sum += counter(metric, kernel) * overlap_ns / kernel.duration_ns;
  }
  return sum;
}
}  // namespace

bool is_replayed(const Kernel& kernel, bool in_graph) {
  if (profiling || sampling) show_launch_to_sampler();
  if (!profiling || !replays || ranges.size() >= max_ranges) return false;
  if (strstr(kernel.name, "nccl") || strstr(kernel.name, "hangs")) pause();
  if (strstr(kernel.name, "costly")) usleep(100000);
  if (in_graph) abort();
  return ranges.push_back({"", {kernel}}), true;
}

void show_to_counters(const Kernel& kernel, uint64_t start_ns) {
  if (open_range && strstr(kernel.name, "nccl")) pause();
  if (open_range && strstr(kernel.name, "costly")) usleep(100000);
  if (open_range) open_range->kernels.push_back(kernel);
  if (sampling) sampled.emplace_back(start_ns, kernel);
}

extern "C" {
// CUPTI's range profiler.
#define PROFILER(function, type) CUptiResult function(type* p) { SIZED(p, type); LOCKED; if (destroyed) abort();
PROFILER(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params) static Globals built_on_first_use; return OK; }
PROFILER(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params) return p->pChipName = "GH100", OK; }
PROFILER(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params) return delete (Host*)p->pHostObject, OK; }
PROFILER(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params) return p->configImageSize = 8, OK; }
PROFILER(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params) return session_config = nullptr, replays = profiling = false, OK; }
PROFILER(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params) return p->counterDataSize = 64, OK; }
PROFILER(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params) return profiling = true, OK; }
PROFILER(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params) return profiling = false, OK; }
PROFILER(cuptiRangeProfilerPopRange, CUpti_RangeProfiler_PopRange_Params) return open_range = nullptr, OK; }
PROFILER(cuptiProfilerHostGetNumOfPasses, CUpti_Profiler_Host_GetNumOfPasses_Params) return p->numOfPasses = p->pConfigImage[1], OK; }
PROFILER(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params) return OK; }
PROFILER(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo_Params)
  return p->numTotalRanges = replays && is_set("STANDIN_NO_REPLAY") ? 0 : ranges.size(), OK;
}

PROFILER(cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize_Params) return ranges.clear(), OK; }

PROFILER(cuptiProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability_Params)
  if (is_set("STANDIN_DENIED")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (p->pCounterAvailabilityImage && is_set("STANDIN_BUSY")) return CUPTI_ERROR_HARDWARE_BUSY;
  if (p->pCounterAvailabilityImage) memset(p->pCounterAvailabilityImage, 9, 16);
  return p->counterAvailabilityImageSize = 16, OK;
}

PROFILER(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params)
  p->pHostObject = reinterpret_cast<CUpti_Profiler_Host_Object*>(new Host{p->pCounterAvailabilityImage, p->profilerType == CUPTI_PROFILER_TYPE_PM_SAMPLING});
  return strcmp(p->pChipName, "GH100") ? CUPTI_ERROR_UNKNOWN : OK;
}

PROFILER(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params)
  auto host = reinterpret_cast<Host*>(p->pHostObject);
  for (int i = 0; i < 16; i++)
    if (host->availability[i] != 9) abort();  // like CUPTI, it reads the caller's image only now
  for (size_t i = 0; i < p->numMetrics; i++) {
    host->spoilt |= is_set("STANDIN_LACKS") && strstr(p->ppMetricNames[i], getenv("STANDIN_LACKS"));
    if (host->spoilt) return CUPTI_ERROR_UNKNOWN;  // for good, as CUPTI's is
    host->metrics.push_back(p->ppMetricNames[i]);
  }
  return OK;
}

PROFILER(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params)
  if (is_set("STANDIN_BUSY") || is_sampling_instructions() || sampler_enabled) return CUPTI_ERROR_HARDWARE_BUSY;
  return p->pRangeProfilerObject = reinterpret_cast<CUpti_RangeProfiler_Object*>(p->ctx), OK;
}

PROFILER(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params)
  if (session_config && session_config != p->pConfig) abort();  // CUPTI would go on with the old one
  session_config = p->pConfig, max_ranges = p->maxRangesPerPass;
  replays = p->replayMode == CUPTI_KernelReplay;
  bool right = (replays ? p->range == CUPTI_AutoRange : p->range == CUPTI_UserRange && p->replayMode == CUPTI_UserReplay);
  right &= *p->pConfig == 42;
  return right && p->counterDataImageSize == 64 && p->targetNestingLevel == 1 ? OK : CUPTI_ERROR_INVALID_PARAMETER;
}

// As on an H100: four passes, and six more with the tensor types.
PROFILER(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params)
  bool types = false, details = false;
  for (const auto& metric : reinterpret_cast<Host*>(p->pHostObject)->metrics)
    types |= metric.find("_src_bf16") != metric.npos, details |= metric.find("sass") != metric.npos;
  return p->pConfigImage[0] = 42, p->pConfigImage[1] = std::max(1, 6 * types + 4 * details), OK;
}

PROFILER(cuptiRangeProfilerPushRange, CUpti_RangeProfiler_PushRange_Params)
  if (!profiling || replays || open_range) abort();
  auto named = std::find_if(ranges.begin(), ranges.end(), [&](const Range& range) { return range.name == p->pRangeName; });
  open_range = named == ranges.end() ? &ranges.emplace_back(Range{p->pRangeName}) : &*named;
  open_range->kernels.clear();
  return ranges.size() <= max_ranges ? OK : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

PROFILER(cuptiRangeProfilerCounterDataGetRangeInfo, CUpti_RangeProfiler_CounterData_GetRangeInfo_Params)
  return p->rangeName = ranges.at(p->rangeIndex).name.c_str(), OK;
}

PROFILER(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params)
  const Host& host = *reinterpret_cast<Host*>(p->pHostObject);
  for (size_t i = 0; i < p->numMetrics; i++) {
    if (host.metrics.at(i) != p->ppMetricNames[i]) return CUPTI_ERROR_INVALID_METRIC_NAME;
    p->pMetricValues[i] = host.samples ? sample(host.metrics[i], p->rangeIndex) : total(host.metrics[i], ranges.at(p->rangeIndex));
  }
  return OK;
}

// PM sampling.
PROFILER(cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params) return sampler_enabled = false, OK; }
PROFILER(cuptiPmSamplingStart, CUpti_PmSampling_Start_Params) return sampled.clear(), sampling = true, OK; }
PROFILER(cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params) return OK; }  // real time is not this GPU's
PROFILER(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params) return OK; }

PROFILER(cuptiPmSamplingEnable, CUpti_PmSampling_Enable_Params)
  if (is_set("STANDIN_BUSY") || is_sampling_instructions() || session_config) return CUPTI_ERROR_HARDWARE_BUSY;
  return sampler_enabled = true, p->pPmSamplingObject = reinterpret_cast<CUpti_PmSampling_Object*>(context), OK;
}

PROFILER(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params)
  interval_ns = p->samplingInterval;
  return p->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL && *p->pConfig == 42 ? OK : CUPTI_ERROR_UNKNOWN;
}

PROFILER(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params)
  return max_samples = p->maxSamples, p->counterDataSize = 64, OK;
}

PROFILER(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params)
  sampling = false;
  return (p->overflow = is_set("STANDIN_OVERFLOW")) ? CUPTI_ERROR_OUT_OF_MEMORY : OK;
}

PROFILER(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params)
  size_t count = 0;
  for (const auto& [start_ns, kernel] : sampled)
    count = std::max(count, (start_ns + kernel.duration_ns - sample_start_ns(0)) / interval_ns + 3);
  return p->numCompletedSamples = std::min(count, max_samples), OK;
}

PROFILER(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params)
  return p->startTimestamp = sample_start_ns(p->sampleIndex), p->endTimestamp = p->startTimestamp + interval_ns, OK;
}
}
