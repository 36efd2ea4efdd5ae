/* A Rockchip NPU, through librknnrt.so. What we call is declared here, so that no header is
 * needed. The layouts are those of version 2.3.2. */
#include "runner.h"

#define ADVICE                                                                                     \
    "Put Rockchip's librknnrt.so in /usr/lib, in a version no older than the toolkit that made "   \
    "the bundle. `edgecnn doctor` names the board's chip."

#ifdef __arm__
typedef uint32_t context;
#else
typedef uint64_t context;
#endif

enum { COUNTS = 0, CHANNELS_LAST = 1, NO_LAYOUT = 3 };

typedef struct {
    uint32_t index;
    void *data;
    uint32_t size;
    uint8_t unconverted;
    int type, layout;
} input;

typedef struct {
    uint8_t as_floats, given;
    uint32_t index;
    void *data;
    uint32_t size;
} output;

#define FUNCTIONS(X)                                                                               \
    X(init, context *, void *, uint32_t, uint32_t, void *)                                         \
    X(destroy, context)                                                                            \
    X(query, context, int, void *, uint32_t)                                                       \
    X(inputs_set, context, uint32_t, input *)                                                      \
    X(run, context, void *)                                                                        \
    X(outputs_get, context, uint32_t, output *, void *)                                            \
    X(outputs_release, context, uint32_t, output *)

#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define SYMBOL(name, ...) {"rknn_" #name, &s->name},

typedef struct {
    FUNCTIONS(MEMBER)
    context npu;
    bool started;
    input *inputs;
    output *outputs;
} session;

static edgecnn_status checked(int status, const char *function) {
    if (!status)
        return EDGECNN_OK;
    return edgecnn_fail(EDGECNN_RUNTIME_FAILED, "rknn_%s failed with status %d. %s", function,
                        status, ADVICE);
}

#define CALL(name, ...) TRY(checked(s->name(__VA_ARGS__), #name))

/* Its number for the type, or else -1. */
static int type_of(const tensor *t) {
    static const char *const names[] = {"float32", "float16", "int8",   "uint8", "int16",
                                        "uint16",  "int32",   "uint32", "int64", "bool"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (!strcmp(t->type->name, names[i]))
            return (int)i;
    return -1;
}

static edgecnn_status read_model(const edgecnn_model *m, session *s) {
    char *file;
    size_t size;
    TRY(edgecnn_read_listed(m, edgecnn_rknn.files[0], &file, &size));
    /* With a size of 0, it would take the content for a path. */
    const int status = size ? s->init(&s->npu, file, (uint32_t)size, 0, NULL) : -1;
    free(file);
    s->started = !status;
    return checked(status, "init");
}

static edgecnn_status start(edgecnn_model *m) {
    static const library rknn = {"Rockchip's runtime", ADVICE, "rknnlite", {"librknnrt.so"}, {NULL}};
    const uint32_t inputs = (uint32_t)m->info.inputs, outputs = (uint32_t)m->stored_outputs;
    uint32_t counts[2];
    session *s = edgecnn_keep(m, 1, sizeof *s);
    if (!s || !(s->inputs = edgecnn_keep(m, inputs, sizeof *s->inputs)) ||
        !(s->outputs = edgecnn_keep(m, outputs, sizeof *s->outputs)))
        return edgecnn_no_memory();
    const symbol symbols[] = {FUNCTIONS(SYMBOL)};
    TRY(edgecnn_load(&rknn, symbols, COUNT(symbols), NULL));
    m->session = s;
    TRY(edgecnn_allocate_tensors(m));
    TRY(read_model(m, s));
    CALL(query, s->npu, COUNTS, counts, sizeof counts);
    if (counts[0] != inputs || counts[1] != outputs)
        return edgecnn_unlike_manifest(m);
    for (uint32_t i = 0; i < inputs; i++) {
        const tensor *t = &m->tensors[i];
        s->inputs[i] = (input){.index = i,
                               .data = t->shown.data,
                               .size = (uint32_t)t->shown.size,
                               .type = type_of(t),
                               .layout = t->shown.channels_last ? CHANNELS_LAST : NO_LAYOUT};
    }
    for (uint32_t i = 0; i < outputs; i++) {
        const tensor *t = &m->tensors[inputs + i];
        s->outputs[i] = (output){.as_floats = !type_of(t),
                                 .given = 1,
                                 .index = i,
                                 .data = t->shown.data,
                                 .size = (uint32_t)t->shown.size};
    }
    return EDGECNN_OK;
}

static edgecnn_status run(edgecnn_model *m) {
    const session *s = m->session;
    CALL(inputs_set, s->npu, (uint32_t)m->info.inputs, s->inputs);
    CALL(run, s->npu, NULL);
    CALL(outputs_get, s->npu, (uint32_t)m->stored_outputs, s->outputs, NULL);
    CALL(outputs_release, s->npu, (uint32_t)m->stored_outputs, s->outputs);
    return EDGECNN_OK;
}

static void stop(edgecnn_model *m) {
    const session *s = m->session;
    if (s->started)
        s->destroy(s->npu);
}

const runtime edgecnn_rknn = {"rknn", {"model.rknn"}, true, start, run, stop};
