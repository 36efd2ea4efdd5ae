/* OpenVINO, through its C API. What we call is declared here, so that no header is needed. */
#include "runner.h"

#include <dlfcn.h>

#define FUNCTIONS(X)                                                                               \
    X(const char *, get_last_err_msg, void)                                                        \
    X(void, free, const char *)                                                                    \
    X(int, core_create, void **)                                                                   \
    X(void, core_free, void *)                                                                     \
    X(int, core_compile_model_from_file, void *, const char *, const char *, size_t, void **, ...) \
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
    void *core, *compiled, *request, **tensors;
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

static edgecnn_status compile(edgecnn_model *m, session *s) {
    char path[LONGEST_PATH], threads[16];
    TRY(edgecnn_path(m, edgecnn_openvino.files[0], path));
    snprintf(threads, sizeof threads, "%d", (int)m->threads);
    /* How many of the words below count. Without f32, a CPU that has bf16 would use it. */
    const size_t words = !strcmp(m->device, "CPU") ? 6 : !strcmp(m->precision, "fp32") ? 4 : 2;
    CALL(core_create, &s->core);
    CALL(core_compile_model_from_file, s->core, path, m->device, words, &s->compiled,
         "PERFORMANCE_HINT", "LATENCY", "INFERENCE_PRECISION_HINT", "f32", "INFERENCE_NUM_THREADS",
         threads);
    CALL(compiled_model_create_infer_request, s->compiled, &s->request);
    return EDGECNN_OK;
}

/* The tensors' memory is the request's own, which is the fastest for its device. */
static edgecnn_status bind_tensors(edgecnn_model *m, session *s) {
    size_t inputs, outputs, size;
    CALL(compiled_model_inputs_size, s->compiled, &inputs);
    CALL(compiled_model_outputs_size, s->compiled, &outputs);
    if (inputs != (size_t)m->info.inputs || outputs != (size_t)m->info.outputs)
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
    s->core_free(s->core);
}

const runtime edgecnn_openvino = {"openvino", {"model.xml", "model.bin"}, start, run, stop};
