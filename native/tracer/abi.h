/* The part of CUPTI's and the driver's binary interface that the tracer uses.
 *
 * Declaring it here lets one build bind, at run time, to whichever CUPTI the profiled program has loaded, and needs no
 * CUDA headers on the user's machine. Each activity record is the prefix that all its versions since CUDA 11 share.
 * tests/standins/cupti/ drives the tracer through NVIDIA's own headers, which checks every field.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { DOMAIN_DRIVER = 1, DOMAIN_RESOURCE = 3, RESOURCE_CONTEXT_CREATED = 1, RESOURCE_CONTEXT_ENDING = 2 };
enum { RESOURCE_MODULE_LOADED = 6, RESOURCE_MODULE_UNLOADING = 7, RESOURCE_MODULE_LAUNCHED = 8 };
enum { DOMAIN_STATE = 6, STATE_FATAL_ERROR = 1 };
enum { ACTIVITY_COPY = 1, ACTIVITY_FILL = 2, ACTIVITY_KERNEL = 10, ACTIVITY_PEER_COPY = 22 };
enum { FLUSH_COMPLETE = 0, FLUSH_FORCED = 1, AUTO_RANGE = 1, USER_RANGE = 2, KERNEL_REPLAY = 2, USER_REPLAY = 3 };
enum { RANGE_PROFILER = 0, PM_SAMPLER = 1, TRIGGER_BY_TIME = 1 };
enum { ATTRIBUTE_SHARED_BYTES = 1, ATTRIBUTE_LOCAL_BYTES = 3, ATTRIBUTE_REGISTERS = 4 };

typedef struct {
  uint32_t kind;
  uint8_t cache_config, shared_config;
  uint16_t registers;
  uint32_t partitioned_cache[2];
  uint64_t start, end, completed;
  uint32_t device, context, stream, grid[3], block[3], static_shared, dynamic_shared, local_per_thread, local_total;
  uint32_t correlation;
  int64_t grid_id;
  const char *name;
  void *reserved;
  uint64_t queued, submitted;
  uint8_t launch_flags[4];
  uint32_t shared_executed;
  uint64_t graph_node;
} KernelRecord;

typedef struct {
  uint32_t kind;
  uint8_t direction, source, destination, flags; /* a fill keeps its value here */
  uint64_t bytes, start, end;
  uint32_t device, context, stream, correlation;
  uint32_t peer[3], peer_correlation; /* only in a peer copy, which has its source device in `correlation` */
} CopyRecord;

typedef struct {
  uint32_t at_exit;
  const char *function;
  const void *parameters;
  const int *result;
  const char *symbol;
  void *context;
  uint32_t context_id;
  uint64_t *scratch; /* kept from a call's entry to its exit */
  uint32_t correlation;
} ApiCall;

typedef struct { uint32_t grid[3], block[3], shared_bytes; void *stream; } LaunchConfig;
typedef struct { void *function; LaunchConfig config; void **arguments, **extra; } LaunchParameters;
typedef struct { const LaunchConfig *config; void *function; void **arguments, **extra; } LaunchExParameters;
typedef struct { void *graph, *stream; } GraphLaunchParameters;
typedef struct { void **module; } ModuleLoadParameters;
typedef struct { uint32_t id; size_t bytes; const char *cubin; } ModuleResource;
typedef struct { void *context, *stream; const ModuleResource *module; } Resource;

/* A profiler call takes one structure, which starts with its own size up to the end of its last field. */
#define HEAD size_t size; void *reserved
#define SIZE_TO(type, last) .size = offsetof(type, last) + sizeof(((type *)0)->last)
#define HANDLE(what) &(Handle){SIZE_TO(Handle, object), .object = what}

typedef struct { HEAD; } Bare;
typedef struct { HEAD; void *object; } Handle;
typedef struct { HEAD; size_t device; const char *chip; } ChipName;
typedef struct { HEAD; void *context; size_t bytes; uint8_t *image; } Availability;
typedef struct { HEAD; uint32_t type; const char *chip; const uint8_t *availability; void *host; } HostInitialize;
typedef struct { HEAD; void *host; const char **metrics; size_t count; } AddMetrics;
typedef struct { HEAD; void *object; size_t bytes; uint8_t *image; } Image;
typedef struct { HEAD; void *context, *profiler; } Enable;
typedef struct { HEAD; void *profiler; const char **metrics; size_t count, ranges; uint32_t nodes; size_t bytes; } DataSize;
typedef struct { HEAD; void *profiler; size_t pass, level; uint8_t all_submitted; } Stop;
typedef struct { HEAD; void *profiler; size_t dropped; } Decode;
typedef struct { HEAD; const uint8_t *data; size_t bytes, ranges; } DataInfo;
typedef struct { HEAD; size_t bytes; uint8_t *image; size_t passes; } PassCount;
typedef struct { HEAD; void *profiler; const char *name; } PushRange;
typedef struct { HEAD; const uint8_t *data; size_t bytes, range; const char *delimiter, *name; } RangeInfo;
typedef struct { HEAD; size_t device; void *sampler; } SamplerEnable;
typedef struct { HEAD; void *sampler; const char **metrics; size_t count; uint32_t samples; size_t bytes; } SamplerDataSize;
typedef struct { HEAD; void *sampler; uint8_t *data; size_t bytes; uint32_t reason; uint8_t overflow; } SamplerDecode;
typedef struct { HEAD; const uint8_t *data; size_t bytes, total, populated, completed; } SamplerDataInfo;
typedef struct { HEAD; void *sampler; const uint8_t *data; size_t bytes, sample; uint64_t start_ns, end_ns; } SampleInfo;
typedef struct {
  HEAD;
  void *sampler;
  size_t config_bytes;
  const uint8_t *config;
  size_t buffer_bytes;
  uint64_t interval;
  uint32_t trigger, append_mode;
} SamplerConfig;
typedef struct {
  HEAD;
  void *profiler;
  size_t config_bytes;
  const uint8_t *config;
  size_t data_bytes;
  uint8_t *data;
  uint32_t range_mode, replay_mode;
  size_t ranges;
  uint16_t levels, first_level;
  size_t pass;
  uint16_t target_level;
} SetConfig;
typedef struct {
  HEAD;
  void *host;
  const uint8_t *data;
  size_t bytes, range;
  const char **metrics;
  size_t count;
  double *values;
} Evaluate;

typedef void Callback(void *user, uint32_t domain, uint32_t id, const void *data);
typedef void BufferRequest(uint8_t **buffer, size_t *bytes, size_t *max_records);
typedef void BufferReturn(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t valid_bytes);

#define TRACING_FUNCTIONS(F)                                                     \
  F(cuptiGetVersion, uint32_t *)                                                 \
  F(cuptiGetResultString, int, const char **)                                    \
  F(cuptiSubscribe, void **, Callback *, void *)                                 \
  F(cuptiUnsubscribe, void *)                                                    \
  F(cuptiEnableCallback, uint32_t, void *, uint32_t, uint32_t)                   \
  F(cuptiGetCallbackName, uint32_t, uint32_t, const char **)                     \
  F(cuptiActivityRegisterCallbacks, BufferRequest *, BufferReturn *)             \
  F(cuptiActivityRegisterTimestampCallback, uint64_t (*)(void))                  \
  F(cuptiActivityEnable, uint32_t)                                               \
  F(cuptiActivityDisable, uint32_t)                                              \
  F(cuptiActivityFlushAll, uint32_t)                                             \
  F(cuptiActivityGetNextRecord, uint8_t *, size_t, uint32_t **)                  \
  F(cuptiActivityGetNumDroppedRecords, void *, uint32_t, size_t *)

#define COUNTING_FUNCTIONS(F)                                                    \
  F(cuptiProfilerInitialize, Bare *)                                             \
  F(cuptiDeviceGetChipName, ChipName *)                                          \
  F(cuptiProfilerGetCounterAvailability, Availability *)                         \
  F(cuptiProfilerHostInitialize, HostInitialize *)                               \
  F(cuptiProfilerHostDeinitialize, Handle *)                                     \
  F(cuptiProfilerHostConfigAddMetrics, AddMetrics *)                             \
  F(cuptiProfilerHostGetConfigImageSize, Image *)                                \
  F(cuptiProfilerHostGetConfigImage, Image *)                                    \
  F(cuptiProfilerHostEvaluateToGpuValues, Evaluate *)                            \
  F(cuptiRangeProfilerEnable, Enable *)                                          \
  F(cuptiRangeProfilerDisable, Handle *)                                         \
  F(cuptiRangeProfilerGetCounterDataSize, DataSize *)                            \
  F(cuptiRangeProfilerCounterDataImageInitialize, Image *)                       \
  F(cuptiRangeProfilerSetConfig, SetConfig *)                                    \
  F(cuptiRangeProfilerStart, Handle *)                                           \
  F(cuptiRangeProfilerStop, Stop *)                                              \
  F(cuptiRangeProfilerDecodeData, Decode *)                                      \
  F(cuptiProfilerHostGetNumOfPasses, PassCount *)                                \
  F(cuptiRangeProfilerPushRange, PushRange *)                                    \
  F(cuptiRangeProfilerPopRange, Handle *)                                        \
  F(cuptiRangeProfilerCounterDataGetRangeInfo, RangeInfo *)                      \
  F(cuptiRangeProfilerGetCounterDataInfo, DataInfo *)

#define SAMPLING_FUNCTIONS(F)                                                    \
  F(cuptiPmSamplingEnable, SamplerEnable *)                                      \
  F(cuptiPmSamplingDisable, Handle *)                                            \
  F(cuptiPmSamplingSetConfig, SamplerConfig *)                                   \
  F(cuptiPmSamplingGetCounterDataSize, SamplerDataSize *)                        \
  F(cuptiPmSamplingCounterDataImageInitialize, Image *)                          \
  F(cuptiPmSamplingStart, Handle *)                                              \
  F(cuptiPmSamplingStop, Handle *)                                               \
  F(cuptiPmSamplingDecodeData, SamplerDecode *)                                  \
  F(cuptiPmSamplingGetCounterDataInfo, SamplerDataInfo *)                        \
  F(cuptiPmSamplingCounterDataGetSampleInfo, SampleInfo *)

#define DRIVER_FUNCTIONS(F)                                                      \
  F(cuInit, unsigned)                                                            \
  F(cuDeviceGetCount, int *)                                                     \
  F(cuDeviceGetUuid_v2, uint8_t *, int)                                          \
  F(cuCtxGetCurrent, void **)                                                    \
  F(cuCtxGetDevice, int *)                                                       \
  F(cuCtxPushCurrent_v2, void *)                                                 \
  F(cuCtxPopCurrent_v2, void **)                                                 \
  F(cuCtxSynchronize, void)                                                      \
  F(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                          \
  F(cuDevicePrimaryCtxRetain, void **, int)                                      \
  F(cuDevicePrimaryCtxRelease_v2, int)                                           \
  F(cuFuncGetAttribute, int *, int, void *)                                      \
  F(cuKernelGetAttribute, int *, int, void *, int)                               \
  F(cuFuncGetModule, void **, void *)                                            \
  F(cuEventCreate, void **, unsigned)                                            \
  F(cuEventDestroy_v2, void *)                                                   \
  F(cuEventRecord, void *, void *)                                               \
  F(cuEventQuery, void *)                                                        \
  F(cuEventElapsedTime, float *, void *, void *)                                 \
  F(cuStreamIsCapturing, void *, int *)

/* Drivers before CUDA 12.4 lack these. */
#define ARGUMENT_FUNCTIONS(F)                                                    \
  F(cuFuncGetParamInfo, void *, size_t, size_t *, size_t *)                      \
  F(cuKernelGetParamInfo, void *, size_t, size_t *, size_t *)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
typedef struct {
  TRACING_FUNCTIONS(DECLARE) COUNTING_FUNCTIONS(DECLARE) SAMPLING_FUNCTIONS(DECLARE)
  DRIVER_FUNCTIONS(DECLARE) ARGUMENT_FUNCTIONS(DECLARE)
} Api;
#undef DECLARE
