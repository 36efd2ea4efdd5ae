/* LiteRT, through the library in its wheel. That has no headers, so what we call is declared here,
 * after litert/c in its source. Version 2.1.6 gave LiteRtCreateModelFrom* an environment. */
#include "runner.h"

#include <dlfcn.h>

#define ADVICE                                                                                     \
    "Run: pip install 'ai-edge-litert>=2.1.6,<2.5'. It needs a 64-bit system. For a later "        \
    "LiteRT, upgrade edgecnn."

enum { CPU = 1, INTEGER = 2, ACCELERATORS = 24, LOWEST_SEVERITY = 25, ERRORS = 3 };

typedef struct {
    int tag;
    struct {
        int type;
        int64_t value;
    } any;
} option;

typedef struct {
    int element;
    unsigned rank : 7, has_strides : 1;
    int32_t sizes[8];
    uint32_t strides[8];
} tensor_type;

#define FUNCTIONS(X)                                                                               \
    X(int, CreateEnvironment, int, const option *, void **)                                        \
    X(void, DestroyEnvironment, void *)                                                            \
    X(int, CreateModelFromFd, void) /* not called: it came with that change */                     \
    X(int, CreateModelFromBuffer, void *, const void *, size_t, void **)                           \
    X(void, DestroyModel, void *)                                                                  \
    X(int, CreateOptions, void **)                                                                 \
    X(void, DestroyOptions, void *)                                                                \
    X(int, SetOptionsHardwareAccelerators, void *, int)                                            \
    X(int, CreateOpaqueOptions, const char *, void *, void (*)(void *), void **)                   \
    X(int, AddOpaqueOptions, void *, void *)                                                       \
    X(int, CreateCompiledModel, void *, void *, void *, void **)                                   \
    X(void, DestroyCompiledModel, void *)                                                          \
    X(int, RunCompiledModel, void *, size_t, size_t, void **, size_t, void **)                     \
    X(int, GetModelSignature, void *, size_t, void **)                                             \
    X(int, GetNumSignatureInputs, void *, size_t *)                                                \
    X(int, GetNumSignatureOutputs, void *, size_t *)                                               \
    X(int, GetSignatureInputTensorByIndex, void *, size_t, void **)                                \
    X(int, GetSignatureOutputTensorByIndex, void *, size_t, void **)                               \
    X(int, GetRankedTensorType, void *, tensor_type *)                                             \
    X(int, CreateTensorBufferFromHostMemory, const tensor_type *, void *, size_t, void *, void **) \
    X(void, DestroyTensorBuffer, void *)

#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
#define SYMBOL(result, name, ...) {"LiteRt" #name, &s->name},

typedef struct {
    FUNCTIONS(MEMBER)
    void *environment, *model, *options, *compiled, **buffers;
    char settings[32], *file; /* which the model points into */
    delegation *delegate;
} session;

static edgecnn_status checked(int status, const char *function) {
    if (!status)
        return EDGECNN_OK;
    return edgecnn_fail(EDGECNN_RUNTIME_FAILED,
                        "LiteRt%s failed with status %d. Upgrade LiteRT, or export again.",
                        function, status);
}

#define CALL(name, ...) TRY(checked(s->name(__VA_ARGS__), #name))

static const library litert = {"LiteRT", ADVICE, "ai_edge_litert", {"libLiteRt.so"}, {NULL}};

static edgecnn_status load(session *s) {
    const symbol symbols[] = {FUNCTIONS(SYMBOL)};
    void *handle;
    TRY(edgecnn_load(&litert, symbols, COUNT(symbols), &handle));
    /* From 2.4 on, it tells when its calls have changed. */
    void *address = dlsym(handle, "LiteRtGetRuntimeAbiVersion");
    int (*get_version)(const char **);
    const char *version = "";
    memcpy(&get_version, &address, sizeof address);
    if (address && (get_version(&version) || strncmp(version, "1.", 2)))
        return edgecnn_fail(EDGECNN_NO_RUNTIME,
                            "LiteRT is of a version that edgecnn does not know: its ABI is %s. %s",
                            version, ADVICE);
    return EDGECNN_OK;
}

static void leave(void *settings) { (void)settings; }

static edgecnn_status compile(edgecnn_model *m, session *s) {
    /* XNNPACK would take its turn before a delegate, and leave that nothing. */
    const option options[] = {{ACCELERATORS, {INTEGER, *m->info.delegate ? 0 : CPU}},
                              {LOWEST_SEVERITY, {INTEGER, ERRORS}}};
    size_t size;
    void *cpu;
    TRY(edgecnn_read_listed(m, edgecnn_litert.files[0], &s->file, &size));
    snprintf(s->settings, sizeof s->settings, "num_threads = %d\n", (int)m->threads);
    CALL(CreateEnvironment, COUNT(options), options, &s->environment);
    if (*m->info.delegate)
        TRY(edgecnn_add_delegate(m, &litert, s->environment, &s->delegate));
    CALL(CreateModelFromBuffer, s->environment, s->file, size, &s->model);
    CALL(CreateOptions, &s->options);
    CALL(SetOptionsHardwareAccelerators, s->options, CPU);
    CALL(CreateOpaqueOptions, "xnnpack", s->settings, leave, &cpu);
    CALL(AddOpaqueOptions, s->options, cpu);
    CALL(CreateCompiledModel, s->environment, s->model, s->options, &s->compiled);
    return EDGECNN_OK;
}

static edgecnn_status bind_tensors(edgecnn_model *m, session *s) {
    void *signature, *theirs;
    size_t inputs, outputs;
    CALL(GetModelSignature, s->model, 0, &signature);
    CALL(GetNumSignatureInputs, signature, &inputs);
    CALL(GetNumSignatureOutputs, signature, &outputs);
    if (inputs != (size_t)m->info.inputs || outputs != (size_t)m->stored_outputs)
        return edgecnn_unlike_manifest(m);
    for (size_t i = 0; i < inputs + outputs; i++) {
        const tensor *ours = &m->tensors[i];
        tensor_type type;
        if (i < inputs)
            CALL(GetSignatureInputTensorByIndex, signature, i, &theirs);
        else
            CALL(GetSignatureOutputTensorByIndex, signature, i - inputs, &theirs);
        CALL(GetRankedTensorType, theirs, &type);
        size_t count = 1;
        for (size_t axis = 0; axis < type.rank && axis < COUNT(type.sizes); axis++)
            count *= (size_t)type.sizes[axis];
        if (count != ours->shown.count || type.element != ours->type->tflite)
            return edgecnn_unlike_manifest(m);
        CALL(CreateTensorBufferFromHostMemory, &type, ours->shown.data, ours->shown.size, NULL,
             &s->buffers[i]);
    }
    return EDGECNN_OK;
}

static edgecnn_status choose_delegate(edgecnn_model *m) {
    const char *given = secure_getenv("EDGECNN_DELEGATE");
    char *copy = given ? edgecnn_keep(m, strlen(given) + 1, 1) : NULL;
    if (copy)
        m->info.delegate = strcpy(copy, given);
    return given && !copy ? edgecnn_no_memory() : EDGECNN_OK;
}

static edgecnn_status start(edgecnn_model *m) {
    session *s = edgecnn_keep(m, 1, sizeof *s);
    if (!s || !(s->buffers = edgecnn_keep(m, (size_t)tensor_count(m), sizeof(void *))))
        return edgecnn_no_memory();
    TRY(choose_delegate(m));
    TRY(load(s));
    m->session = s;
    TRY(edgecnn_allocate_tensors(m));
    TRY(compile(m, s));
    return bind_tensors(m, s);
}

static edgecnn_status run(edgecnn_model *m) {
    const session *s = m->session;
    const size_t inputs = (size_t)m->info.inputs, outputs = (size_t)m->stored_outputs;
    CALL(RunCompiledModel, s->compiled, 0, inputs, s->buffers, outputs, s->buffers + inputs);
    return EDGECNN_OK;
}

static void stop(edgecnn_model *m) {
    const session *s = m->session;
    if (s->compiled)
        s->DestroyCompiledModel(s->compiled);
    for (int32_t i = 0; i < tensor_count(m) && s->buffers[i]; i++)
        s->DestroyTensorBuffer(s->buffers[i]);
    if (s->options)
        s->DestroyOptions(s->options);
    if (s->model)
        s->DestroyModel(s->model);
    if (s->environment)
        s->DestroyEnvironment(s->environment);
    edgecnn_free_delegate(s->delegate);
    free(s->file);
}

const runtime edgecnn_litert = {"tflite", {"model.tflite"}, true, start, run, stop};
