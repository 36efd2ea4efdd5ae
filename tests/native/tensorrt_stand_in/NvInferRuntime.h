/* Stands in for NVIDIA's header, with only what the runner calls. library.cpp is behind it. */
#include <cuda_runtime_api.h>
#include <cstddef>
#include <cstdint>

#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_MINOR 3
#define NV_TENSORRT_VERSION 100300

namespace nvinfer1 {

struct Dims {
    int32_t nbDims;
    int64_t d[8];
};

struct ILogger {
    enum class Severity { kERROR = 1 };
    virtual void log(Severity severity, const char *text) noexcept = 0;
};

struct IExecutionContext {
    virtual ~IExecutionContext() = default;
    virtual bool setTensorAddress(const char *name, void *address) = 0;
    virtual bool enqueueV3(cudaStream_t stream) = 0;
};

struct ICudaEngine {
    virtual ~ICudaEngine() = default;
    virtual Dims getTensorShape(const char *name) = 0;
    virtual IExecutionContext *createExecutionContext() = 0;
};

struct IRuntime {
    virtual ~IRuntime() = default;
    virtual void setDLACore(int32_t core) = 0;
    virtual ICudaEngine *deserializeCudaEngine(const void *plan, size_t size) = 0;
};

} // namespace nvinfer1
