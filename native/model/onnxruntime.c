/* ONNX Runtime on the CPU. Its wheel has no headers, so what we call is declared here, each
 * function with its place in the table OrtApi, which only ever grows. */
#include "runner.h"

#define ADVICE "Run: pip install 'onnxruntime>=1.23'"

enum { API_VERSION = 16, FATAL = 4 };

#define FUNCTIONS(X)                                                                               \
    X(2, const char *, GetErrorMessage, void *)                                                    \
    X(3, void *, CreateEnv, int, const char *, void **)                                            \
    X(6, void *, DisableTelemetryEvents, void *)                                                   \
    X(8, void *, CreateSessionFromArray, void *, const void *, size_t, void *, void **)            \
    X(9, void *, Run, void *, void *, const char **, void **, size_t, const char **, size_t,       \
      void **)                                                                                     \
    X(10, void *, CreateSessionOptions, void **)                                                   \
    X(24, void *, SetIntraOpNumThreads, void *, int)                                               \
    X(49, void *, CreateTensorWithDataAsOrtValue, void *, void *, size_t, const int64_t *, size_t, \
      int, void **)                                                                                \
    X(69, void *, CreateCpuMemoryInfo, int, int, void **)                                          \
    X(92, void, ReleaseEnv, void *)                                                                \
    X(93, void, ReleaseStatus, void *)                                                             \
    X(94, void, ReleaseMemoryInfo, void *)                                                         \
    X(95, void, ReleaseSession, void *)                                                            \
    X(96, void, ReleaseValue, void *)                                                              \
    X(100, void, ReleaseSessionOptions, void *)

#define MEMBER(place, result, name, ...) result (*name)(__VA_ARGS__);
#define COPY(place, result, name, ...) memcpy(&s->name, table + place, sizeof s->name);

typedef struct {
    FUNCTIONS(MEMBER)
    void *environment, *options, *session, *memory, **values;
    const char **names;
} session;

typedef struct {
    void *const *(*table)(uint32_t version);
    const char *(*version)(void);
} api_base;

static edgecnn_status checked(const session *s, void *status, const char *function) {
    if (!status)
        return EDGECNN_OK;
    edgecnn_fail(EDGECNN_RUNTIME_FAILED,
                 "ONNX Runtime's %s failed. Upgrade it, or export again. It said: %s", function,
                 s->GetErrorMessage(status));
    s->ReleaseStatus(status);
    return EDGECNN_RUNTIME_FAILED;
}

#define CALL(name, ...) TRY(checked(s, s->name(__VA_ARGS__), #name))

static edgecnn_status load(session *s) {
    static const library onnxruntime = {"ONNX Runtime",
                                        ADVICE,
                                        "onnxruntime/capi",
                                        {"libonnxruntime.so.1", "libonnxruntime.so"},
                                        {NULL}};
    const api_base *(*base)(void);
    const symbol entry = {"OrtGetApiBase", &base};
    setenv("ORT_DISABLE_TELEMETRY", "1", 0); /* or it reports usage over the network */
    TRY(edgecnn_load(&onnxruntime, &entry, 1, NULL));
    void *const *table = base()->table(API_VERSION);
    if (!table)
        return edgecnn_fail(EDGECNN_NO_RUNTIME, "ONNX Runtime %s is too old. %s", base()->version(),
                            ADVICE);
    FUNCTIONS(COPY)
    return EDGECNN_OK;
}

static edgecnn_status create_session(const edgecnn_model *m, session *s) {
    char *file;
    size_t size;
    TRY(edgecnn_read_listed(m, edgecnn_onnxruntime.files[0], &file, &size));
    void *status = s->CreateSessionFromArray(s->environment, file, size, s->options, &s->session);
    free(file);
    return checked(s, status, "CreateSessionFromArray");
}

static edgecnn_status start(edgecnn_model *m) {
    const size_t count = (size_t)tensor_count(m);
    session *s = edgecnn_keep(m, 1, sizeof *s);
    if (!s || !(s->values = edgecnn_keep(m, count, sizeof *s->values)) ||
        !(s->names = edgecnn_keep(m, count, sizeof *s->names)))
        return edgecnn_no_memory();
    TRY(load(s));
    m->session = s;
    TRY(edgecnn_allocate_tensors(m));
    CALL(CreateEnv, FATAL, "edgecnn", &s->environment);
    CALL(DisableTelemetryEvents, s->environment);
    CALL(CreateSessionOptions, &s->options);
    CALL(SetIntraOpNumThreads, s->options, m->threads);
    TRY(create_session(m, s));
    CALL(CreateCpuMemoryInfo, 0, 0, &s->memory);
    for (size_t i = 0; i < count; i++) {
        const edgecnn_model_tensor *t = &m->tensors[i].shown;
        s->names[i] = t->name;
        CALL(CreateTensorWithDataAsOrtValue, s->memory, t->data, t->size, t->shape, (size_t)t->rank,
             m->tensors[i].type->onnx, &s->values[i]);
    }
    return EDGECNN_OK;
}

static edgecnn_status run(edgecnn_model *m) {
    const session *s = m->session;
    const size_t inputs = (size_t)m->info.inputs;
    CALL(Run, s->session, NULL, s->names, s->values, inputs, s->names + inputs,
         (size_t)m->stored_outputs, s->values + inputs);
    return EDGECNN_OK;
}

static void stop(edgecnn_model *m) {
    const session *s = m->session; /* each of these functions lets NULL pass */
    for (int32_t i = 0; i < tensor_count(m); i++)
        s->ReleaseValue(s->values[i]);
    s->ReleaseMemoryInfo(s->memory);
    s->ReleaseSession(s->session);
    s->ReleaseSessionOptions(s->options);
    s->ReleaseEnv(s->environment);
}

const runtime edgecnn_onnxruntime = {"onnxruntime", {"model.onnx"}, true, start, run, stop};
