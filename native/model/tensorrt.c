/* A TensorRT engine that lies in the bundle's folder, with its memory from CUDA's driver. */
#include "nvinfer.h"
#include "sha256.h"

/* Before 8.5, the parser reads four bytes from each of Clip's bounds and from Pad's value, though
 * an fp16 constant has two. edgecnn/board/engines/tensorrt/misread.py has the same check. */
edgecnn_status edgecnn_check_half_constants(const edgecnn_model *m, const char *version) {
    static const char constant_mode[] = "\x0a\x04mode\x22\x08"
                                        "constant";
    if (strncmp(version, "8.", 2) || atoi(version + 2) >= 5 || !strcmp(m->device, "DLA"))
        return EDGECNN_OK;
    bool misread = m->half_clip;
    if (!misread && m->half_pad) {
        char *graph;
        size_t size;
        TRY(edgecnn_read_listed(m, edgecnn_tensorrt.files[0], &graph, &size));
        misread = memmem(graph, size, constant_mode, sizeof constant_mode - 1);
        free(graph);
    }
    if (!misread)
        return EDGECNN_OK;
    return edgecnn_fail(EDGECNN_BAD_BUNDLE,
                        "'%s' gives wrong answers in TensorRT %s, which misreads the fp16 "
                        "constants of its %s. Export '%s' again with this edgecnn, for a JetPack 4 "
                        "target such as jetson-nano or jetson-tx2.",
                        m->folder, version, m->half_clip ? "Clip" : "Pad", m->info.name);
}

#ifdef EDGECNN_WITH_TENSORRT
#include <unistd.h>

#define ENGINE "model.engine"
#define SUMS ENGINE ".sha256"
#define LARGEST_SUMS (1 << 16)

#define FUNCTIONS(X)                                                                               \
    X(GetErrorString, int, const char **)                                                          \
    X(Init, unsigned)                                                                              \
    X(DeviceGet, int *, int)                                                                       \
    X(DevicePrimaryCtxRetain, void **, int)                                                        \
    X(CtxSetCurrent, void *)                                                                       \
    X(StreamCreate, void **, unsigned)                                                             \
    X(StreamSynchronize, void *)                                                                   \
    X(StreamDestroy_v2, void *)                                                                    \
    X(MemAlloc_v2, uint64_t *, size_t)                                                             \
    X(MemFree_v2, uint64_t)                                                                        \
    X(MemcpyHtoDAsync_v2, uint64_t, const void *, size_t, void *)                                  \
    X(MemcpyDtoHAsync_v2, void *, uint64_t, size_t, void *)

#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define SYMBOL(name, ...) {"cu" #name, &s->name},

typedef struct {
    FUNCTIONS(MEMBER)
    void *context, *stream;
    uint64_t *addresses;
    nvinfer *engine;
} session;

static edgecnn_status checked(const session *s, int status, const char *function) {
    const char *reason = NULL;
    if (!status)
        return EDGECNN_OK;
    s->GetErrorString(status, &reason);
    return edgecnn_fail(EDGECNN_RUNTIME_FAILED,
                        "CUDA's cu%s failed: %s. `edgecnn doctor` checks the GPU.", function,
                        reason ? reason : "no reason given");
}

#define CALL(name, ...) TRY(checked(s, s->name(__VA_ARGS__), #name))

static edgecnn_status no_engine(const edgecnn_model *m, const char *fault, const char *reason) {
    return edgecnn_fail(
        EDGECNN_RUNTIME_FAILED,
        "'%s/" ENGINE "' %s%s. Build it on this board: edgecnn build '%s' -o '%s/" ENGINE
        "'. On JetPack 4 or 5, run the trtexec line of `edgecnn inspect` in that folder, and then: "
        "sha256sum manifest.json " ENGINE " > " SUMS,
        m->folder, fault, reason, m->folder, m->folder);
}

static bool is_there(const edgecnn_model *m, const char *name) {
    char path[LONGEST_PATH];
    return !edgecnn_path(m, name, path) && !access(path, F_OK);
}

/* An engine does not say what it was built from. So the build leaves its hash beside it, with that
 * of the manifest, which covers the graph, the scales and the builder's options. */
static edgecnn_status check_sums(const edgecnn_model *m, const char *plan, size_t plan_size) {
    char digest[65], *sums;
    size_t size;
    if (!is_there(m, SUMS))
        return m->engine_hashes_optional
                   ? EDGECNN_OK
                   : no_engine(m, "may be another export's, since " SUMS " is missing", "");
    TRY(edgecnn_read_file(m, SUMS, LARGEST_SUMS, &sums, &size));
    edgecnn_sha256(plan, plan_size, digest);
    const bool ours = strstr(sums, m->manifest_sha256), whole = strstr(sums, digest);
    free(sums);
    if (!ours)
        return no_engine(m, "was built from another export", "");
    return whole ? EDGECNN_OK : no_engine(m, "is not the engine that " SUMS " names", "");
}

static edgecnn_status load_engine(edgecnn_model *m, session *s) {
    char *plan = NULL;
    size_t size = 0;
    TRY(edgecnn_nvinfer_create(&s->engine));
    if (!is_there(m, ENGINE))
        return no_engine(m, "is missing", "");
    TRY(edgecnn_read_file(m, ENGINE, SIZE_MAX / 2, &plan, &size));
    edgecnn_status status = check_sums(m, plan, size);
    if (!status && !edgecnn_nvinfer_load(s->engine, plan, size, !strcmp(m->device, "DLA")))
        status = no_engine(m, "cannot be loaded: ", edgecnn_nvinfer_error());
    free(plan);
    return status;
}

static edgecnn_status start(edgecnn_model *m) {
    static const library cuda = {
        "NVIDIA's driver", "Run this on the Jetson.", "nvidia", {"libcuda.so.1"}, {NULL}};
    session *s = edgecnn_keep(m, 1, sizeof *s);
    if (!s || !(s->addresses = edgecnn_keep(m, (size_t)tensor_count(m), sizeof *s->addresses)))
        return edgecnn_no_memory();
    const symbol symbols[] = {FUNCTIONS(SYMBOL)};
    int device;
    TRY(edgecnn_check_half_constants(m, edgecnn_nvinfer_version()));
    TRY(edgecnn_load(&cuda, symbols, COUNT(symbols), NULL));
    CALL(Init, 0);
    CALL(DeviceGet, &device, 0);
    CALL(DevicePrimaryCtxRetain, &s->context, device); /* the one that TensorRT works in */
    m->session = s;
    CALL(CtxSetCurrent, s->context);
    CALL(StreamCreate, &s->stream, 0);
    TRY(load_engine(m, s));
    for (int32_t i = 0; i < tensor_count(m); i++) {
        const edgecnn_model_tensor *t = &m->tensors[i].shown;
        CALL(MemAlloc_v2, &s->addresses[i], t->size);
        if (!edgecnn_nvinfer_bind(s->engine, t->name, t->count, s->addresses[i]))
            return no_engine(m, "is another model's, and does not fit the tensor ", t->name);
    }
    return edgecnn_allocate_tensors(m);
}

static edgecnn_status run(edgecnn_model *m) {
    const session *s = m->session;
    const tensor *t = m->tensors;
    CALL(CtxSetCurrent, s->context);
    for (int32_t i = 0; i < m->info.inputs; i++)
        CALL(MemcpyHtoDAsync_v2, s->addresses[i], t[i].shown.data, t[i].shown.size, s->stream);
    if (!edgecnn_nvinfer_enqueue(s->engine, s->stream))
        return no_engine(m, "did not run: ", edgecnn_nvinfer_error());
    for (int32_t i = m->info.inputs; i < tensor_count(m); i++)
        CALL(MemcpyDtoHAsync_v2, t[i].shown.data, s->addresses[i], t[i].shown.size, s->stream);
    CALL(StreamSynchronize, s->stream);
    return EDGECNN_OK;
}

static void stop(edgecnn_model *m) {
    const session *s = m->session;
    s->CtxSetCurrent(s->context);
    edgecnn_nvinfer_destroy(s->engine);
    for (int32_t i = 0; i < tensor_count(m) && s->addresses[i]; i++)
        s->MemFree_v2(s->addresses[i]);
    if (s->stream)
        s->StreamDestroy_v2(s->stream);
}

const runtime edgecnn_tensorrt = {"tensorrt", {"model.onnx"}, false, start, run, stop};

#else

static edgecnn_status start(edgecnn_model *m) {
    return edgecnn_fail(EDGECNN_NO_RUNTIME,
                        "'%s' needs TensorRT, whose headers were not there when edgecnn was built. "
                        "Run on the Jetson: sudo apt install nvidia-jetpack. Then install edgecnn "
                        "there from its source.",
                        m->folder);
}

const runtime edgecnn_tensorrt = {"tensorrt", {"model.onnx"}, false, start, NULL, NULL};

#endif
