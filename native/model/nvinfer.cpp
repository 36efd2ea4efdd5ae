#include "nvinfer.h"

#include <NvInferRuntime.h>
#include <new>

#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)
/* Before 8.5, an engine takes an array of addresses, and not each by its name. */
#define BY_NAME (NV_TENSORRT_MAJOR > 8 || NV_TENSORRT_MINOR >= 5)

namespace {

thread_local char last_error[1024];

struct Logger : nvinfer1::ILogger {
    void log(Severity severity, const char *text) noexcept override {
        if (severity <= Severity::kERROR)
            snprintf(last_error, sizeof last_error, "%s", text);
    }
} logger; /* TensorRT keeps the first one that it is given */

size_t count_of(const nvinfer1::Dims &sizes) {
    size_t count = sizes.nbDims >= 0;
    for (int axis = 0; axis < sizes.nbDims; axis++)
        count *= static_cast<size_t>(sizes.d[axis]);
    return count;
}

/* Only the parser does this itself, and an engine may need a plugin such as RoiAlign. */
bool register_plugins() {
    static const library plugins = {"TensorRT's plugins",
                                    "",
                                    "tensorrt_libs",
                                    {"libnvinfer_plugin.so." TEXT(NV_TENSORRT_MAJOR), nullptr},
                                    {nullptr, nullptr}};
    bool (*init)(void *, const char *) = nullptr;
    const symbol entry = {"initLibNvInferPlugins", &init};
    return !edgecnn_load(&plugins, &entry, 1, nullptr) && init(&logger, "");
}

} // namespace

struct nvinfer {
    nvinfer1::IRuntime *runtime;
    nvinfer1::ICudaEngine *engine;
    nvinfer1::IExecutionContext *context;
    void *addresses[256];
};

const char *edgecnn_nvinfer_version(void) {
    return TEXT(NV_TENSORRT_MAJOR) "." TEXT(NV_TENSORRT_MINOR);
}

edgecnn_status edgecnn_nvinfer_create(nvinfer **e) {
    static const library tensorrt = {
        "TensorRT " TEXT(NV_TENSORRT_MAJOR),
        "Run on the Jetson: sudo apt install nvidia-jetpack. After an upgrade of JetPack, install "
        "edgecnn again.",
        "tensorrt_libs",
        {"libnvinfer.so." TEXT(NV_TENSORRT_MAJOR), nullptr},
        {nullptr, nullptr}};
    void *(*create)(void *, int32_t) = nullptr;
    const symbol entry = {"createInferRuntime_INTERNAL", &create};
    if (!(*e = new (std::nothrow) nvinfer()))
        return edgecnn_no_memory();
    TRY(edgecnn_load(&tensorrt, &entry, 1, nullptr));
    (*e)->runtime = static_cast<nvinfer1::IRuntime *>(create(&logger, NV_TENSORRT_VERSION));
    if ((*e)->runtime)
        return EDGECNN_OK;
    return edgecnn_fail(EDGECNN_NO_RUNTIME, "TensorRT did not start: %s. %s", last_error,
                        tensorrt.advice);
}

bool edgecnn_nvinfer_load(nvinfer *e, const void *plan, size_t size, bool on_dla) {
    if (on_dla)
        e->runtime->setDLACore(0);
    e->engine = e->runtime->deserializeCudaEngine(plan, size);
    if (!e->engine && register_plugins()) /* not sooner: their library may bring in cuDNN */
        e->engine = e->runtime->deserializeCudaEngine(plan, size);
    e->context = e->engine ? e->engine->createExecutionContext() : nullptr;
    return e->context;
}

bool edgecnn_nvinfer_bind(nvinfer *e, const char *name, size_t count, uint64_t address) {
    void *pointer = reinterpret_cast<void *>(address);
#if BY_NAME
    return count_of(e->engine->getTensorShape(name)) == count &&
           e->context->setTensorAddress(name, pointer);
#else
    const int32_t index = e->engine->getBindingIndex(name);
    if (index < 0 || static_cast<size_t>(index) >= COUNT(e->addresses))
        return false;
    e->addresses[index] = pointer;
    return count_of(e->engine->getBindingDimensions(index)) == count;
#endif
}

bool edgecnn_nvinfer_enqueue(nvinfer *e, void *stream) {
#if BY_NAME
    return e->context->enqueueV3(static_cast<cudaStream_t>(stream));
#else
    return e->context->enqueueV2(e->addresses, static_cast<cudaStream_t>(stream), nullptr);
#endif
}

const char *edgecnn_nvinfer_error(void) { return last_error; }

void edgecnn_nvinfer_destroy(nvinfer *e) {
    if (!e)
        return;
    delete e->context;
    delete e->engine;
    delete e->runtime;
    delete e;
}
