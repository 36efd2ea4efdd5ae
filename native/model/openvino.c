/* OpenVINO, through its C API. What we call is declared here, so that no header is needed. */
#include "runner.h"

#include <dlfcn.h>

typedef struct {
    int64_t rank, *sizes;
} tensor_shape;

#define FUNCTIONS(X)                                                                               \
    X(const char *, get_last_err_msg, void)                                                        \
    X(void, free, const char *)                                                                    \
    X(int, core_create, void **)                                                                   \
    X(void, core_free, void *)                                                                     \
    X(int, tensor_create_from_host_ptr, int, tensor_shape, void *, void **)                        \
    X(int, core_read_model_from_memory_buffer, void *, const char *, size_t, void *, void **)      \
    X(void, model_free, void *)                                                                    \
    X(int, core_compile_model, void *, void *, const char *, size_t, void **, ...)                 \
    X(void, compiled_model_free, void *)                                                           \
    X(int, compiled_model_inputs_size, void *, size_t *)                                           \
    X(int, compiled_model_outputs_size, void *, size_t *)                                          \
    X(int, compiled_model_create_infer_request, void *, void **)                                   \
    X(void, infer_request_free, void *)                                                            \
    X(int, infer_request_get_input_tensor_by_index, void *, size_t, void **)                       \
    X(int, infer_request_get_output_tensor_by_index, void *, size_t, void **)                      \
    X(int, infer_request_infer, void *)                                                            \
    X(int, tensor_get_byte_size, void *, size_t *)                                                 \
    X(int, tensor_data, void *, void **)                                                           \
    X(void, tensor_free, void *)

#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
#define SYMBOL(result, name, ...) {"ov_" #name, &s->name},

typedef struct {
    FUNCTIONS(MEMBER)
    void *core, *weights, *model, *compiled, *request, **tensors;
    char *files[2]; /* the model points into the second */
} session;

static edgecnn_status checked(const session *s, int status, const char *function) {
    if (!status)
        return EDGECNN_OK;
    const char *reason = s->get_last_err_msg();
    edgecnn_fail(EDGECNN_RUNTIME_FAILED,
                 "ov_%s failed. Upgrade OpenVINO, or export for the devices.yaml entry that fits "
                 "this machine. It said: %s",
                 function, reason ? reason : "");
    s->free(reason);
    return EDGECNN_RUNTIME_FAILED;
}

#define CALL(name, ...) TRY(checked(s, s->name(__VA_ARGS__), #name))

/* int8 has the number 7 from version 2025 on. Before, that is int4, and int8 is the next. */
static edgecnn_status wrap_weights(session *s, size_t size) {
    int64_t count = (int64_t)size;
    const tensor_shape shape = {1, &count};
    size_t wrapped;
    CALL(tensor_create_from_host_ptr, 7, shape, s->files[1], &s->weights);
    CALL(tensor_get_byte_size, s->weights, &wrapped);
    if (wrapped == size)
        return EDGECNN_OK;
    s->tensor_free(s->weights);
    s->weights = NULL;
    CALL(tensor_create_from_host_ptr, 8, shape, s->files[1], &s->weights);
    return EDGECNN_OK;
}

static edgecnn_status read_model(const edgecnn_model *m, session *s) {
    size_t sizes[COUNT(s->files)];
    for (size_t i = 0; i < COUNT(sizes); i++)
        TRY(edgecnn_read_listed(m, edgecnn_openvino.files[i], &s->files[i], &sizes[i]));
    if (sizes[1])
        TRY(wrap_weights(s, sizes[1]));
    CALL(core_read_model_from_memory_buffer, s->core, s->files[0], sizes[0], s->weights, &s->model);
    return EDGECNN_OK;
}

static edgecnn_status compile(edgecnn_model *m, session *s) {
    char threads[16];
    snprintf(threads, sizeof threads, "%d", (int)m->threads);
    /* How many of the words below count. Without f32, a CPU that has bf16 would use it. */
    const size_t words = !strcmp(m->device, "CPU") ? 6 : !strcmp(m->precision, "fp32") ? 4 : 2;
    CALL(core_create, &s->core);
    TRY(read_model(m, s));
    CALL(core_compile_model, s->core, s->model, m->device, words, &s->compiled, "PERFORMANCE_HINT",
         "LATENCY", "INFERENCE_PRECISION_HINT", "f32", "INFERENCE_NUM_THREADS", threads);
    CALL(compiled_model_create_infer_request, s->compiled, &s->request);
    return EDGECNN_OK;
}

/* The tensors' memory is the request's own, which is the fastest for its device. */
static edgecnn_status bind_tensors(edgecnn_model *m, session *s) {
    size_t inputs, outputs, size;
    CALL(compiled_model_inputs_size, s->compiled, &inputs);
    CALL(compiled_model_outputs_size, s->compiled, &outputs);
    if (inputs != (size_t)m->info.inputs || outputs != (size_t)m->stored_outputs)
        return edgecnn_unlike_manifest(m);
    for (size_t i = 0; i < inputs + outputs; i++) {
        if (i < inputs)
            CALL(infer_request_get_input_tensor_by_index, s->request, i, &s->tensors[i]);
        else
            CALL(infer_request_get_output_tensor_by_index, s->request, i - inputs, &s->tensors[i]);
        CALL(tensor_get_byte_size, s->tensors[i], &size);
        if (size != m->tensors[i].shown.size)
            return edgecnn_unlike_manifest(m);
        CALL(tensor_data, s->tensors[i], &m->tensors[i].shown.data);
    }
    return EDGECNN_OK;
}

static edgecnn_status start(edgecnn_model *m) {
    static const library openvino = {"OpenVINO",
                                     "Run: pip install 'openvino>=2024.4'",
                                     "openvino/libs",
                                     {"libopenvino_c.so"},
                                     {"libtbb.so", "libopenvino.so"}};
    session *s = edgecnn_keep(m, 1, sizeof *s);
    if (!s || !(s->tensors = edgecnn_keep(m, (size_t)tensor_count(m), sizeof(void *))))
        return edgecnn_no_memory();
    const symbol symbols[] = {FUNCTIONS(SYMBOL)};
    /* Otherwise its thread library loads a part in a way that makes a sanitiser end the program. */
    if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace"))
        setenv("TBB_ENABLE_SANITIZERS", "1", 0);
    TRY(edgecnn_load(&openvino, symbols, COUNT(symbols), NULL));
    m->session = s;
    TRY(compile(m, s));
    return bind_tensors(m, s);
}

static edgecnn_status run(edgecnn_model *m) {
    const session *s = m->session;
    CALL(infer_request_infer, s->request);
    return EDGECNN_OK;
}

static void stop(edgecnn_model *m) {
    const session *s = m->session; /* each of these functions lets NULL pass */
    for (int32_t i = 0; i < tensor_count(m); i++)
        s->tensor_free(s->tensors[i]);
    s->infer_request_free(s->request);
    s->compiled_model_free(s->compiled);
    s->model_free(s->model);
    s->tensor_free(s->weights);
    s->core_free(s->core);
    for (size_t i = 0; i < COUNT(s->files); i++)
        free(s->files[i]);
}

const runtime edgecnn_openvino = {"openvino", {"model.xml", "model.bin"}, true, start, run, stop};
