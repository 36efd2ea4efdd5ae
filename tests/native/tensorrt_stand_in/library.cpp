/* Stands in for libnvinfer, its plugins and libcuda. An engine is the text "INPUT COUNT OUTPUT COUNT
 * GAIN", and gives the first values of its input times the gain. With "plugin" after that, it needs
 * one. As on a GPU, a download is done only once the stream is. */
#include "NvInferRuntime.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

using namespace nvinfer1;

static bool has_plugins;

struct Context : IExecutionContext {
    char names[2][64];
    long counts[2];
    float gain;
    void *addresses[2];
    bool setTensorAddress(const char *name, void *address) override {
        addresses[!strcmp(name, names[1])] = address;
        return true;
    }
    bool enqueueV3(cudaStream_t) override {
        for (long i = 0; i < counts[1]; i++)
            static_cast<float *>(addresses[1])[i] = static_cast<float *>(addresses[0])[i] * gain;
        return true;
    }
};

struct Engine : ICudaEngine {
    Context plan;
    Dims getTensorShape(const char *name) override {
        for (int i = 0; i < 2; i++)
            if (!strcmp(name, plan.names[i]))
                return {1, {plan.counts[i]}};
        return {-1, {}};
    }
    IExecutionContext *createExecutionContext() override { return new Context(plan); }
};

struct Runtime : IRuntime {
    ILogger *logger;
    void setDLACore(int32_t) override {}
    ICudaEngine *deserializeCudaEngine(const void *plan, size_t size) override {
        Engine engine;
        Context &c = engine.plan;
        const std::string text(static_cast<const char *>(plan), size);
        if (sscanf(text.c_str(), "%63s %ld %63s %ld %f", c.names[0], c.counts, c.names[1],
                   c.counts + 1, &c.gain) == 5 &&
            (has_plugins || text.find("plugin") == text.npos))
            return new Engine(engine);
        logger->log(ILogger::Severity::kERROR, "not a plan");
        return nullptr;
    }
};

static struct {
    void *to, *from;
    size_t size;
} download;

extern "C" {
void *createInferRuntime_INTERNAL(void *logger, int32_t) {
    Runtime *runtime = new Runtime;
    runtime->logger = static_cast<ILogger *>(logger);
    return static_cast<IRuntime *>(runtime);
}

bool initLibNvInferPlugins(void *, const char *) { return has_plugins = true; }

int cuGetErrorString(int, const char **text) { return *text = "out of memory", 0; }
int cuInit(unsigned) { return 0; }
int cuDeviceGet(int *device, int) { return *device = 0; }
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &download, 0; }
int cuCtxSetCurrent(void *context) { return context != &download; }
int cuStreamCreate(void **stream, unsigned) { return !(*stream = malloc(1)); }
int cuStreamDestroy_v2(void *stream) { return free(stream), 0; }
int cuMemAlloc_v2(void **address, size_t size) { return getenv("FULL") || !(*address = malloc(size)); }
int cuMemFree_v2(void *address) { return free(address), 0; }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size, void *) { return !memcpy(to, from, size); }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size, void *) {
    download = {to, from, size};
    return 0;
}
int cuStreamSynchronize(void *) { return !memcpy(download.to, download.from, download.size); }
}
