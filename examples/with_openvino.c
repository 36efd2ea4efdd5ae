/* Runs an intel bundle through OpenVINO's C API.
 *
 *     with_openvino BUNDLE/model.xml IMAGE.ppm...
 */
#include <stdio.h>
#include <string.h>

#include <openvino/c/openvino.h>

#include "pipeline.h"

static void check(ov_status_e status) {
    if (status != OK) {
        const char *detail = ov_get_last_err_msg();
        fail("OpenVINO", detail ? detail : ov_get_error_info(status));
    }
}

static ov_compiled_model_t *compile(const ov_core_t *core, const char *path) {
    ov_compiled_model_t *model;
    if (!strstr(path, ".xml")) /* OpenVINO would take a folder for a TensorFlow model */
        fail(path, "Give the bundle's model.xml.");
    /* Left to itself, a CPU that has bf16 uses it, and the results are not the verified ones. */
    const int exact = !strcmp(MODEL_DEVICE, "CPU") || !strcmp(MODEL_PRECISION, "fp32");
    check(ov_core_compile_model_from_file(core, path, MODEL_DEVICE, exact ? 4 : 2, &model,
                                          ov_property_key_hint_performance_mode, "LATENCY",
                                          ov_property_key_hint_inference_precision, "f32"));
    return model;
}

static void *data_of(const ov_tensor_t *tensor, size_t expected_size) {
    size_t size;
    void *data;
    check(ov_tensor_get_byte_size(tensor, &size));
    if (size != expected_size)
        fail("model", "It is not the one whose model.h this program was built with.");
    check(ov_tensor_data(tensor, &data));
    return data;
}

static void run(ov_infer_request_t *request, const edgecnn_frame *frame) {
    ov_tensor_t *input, *output;
    check(ov_infer_request_get_input_tensor(request, &input));
    frame_to_tensor(frame, data_of(input, MODEL_INPUT_BYTES));
    check(ov_infer_request_infer(request));
    check(ov_infer_request_get_output_tensor_by_index(request, 0, &output));
    print_answers(frame, data_of(output, MODEL_OUTPUT_0_BYTES));
    ov_tensor_free(output);
    ov_tensor_free(input);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("Usage: with_openvino BUNDLE/model.xml IMAGE.ppm...\n", stderr);
        return 2;
    }
    ov_core_t *core;
    ov_infer_request_t *request;
    check(ov_core_create(&core));
    ov_compiled_model_t *model = compile(core, argv[1]);
    check(ov_compiled_model_create_infer_request(model, &request));

    for (int i = 2; i < argc; i++) {
        const edgecnn_frame frame = read_frame(argv[i]);
        printf("%s\n", argv[i]);
        run(request, &frame);
        free_frame(&frame);
    }

    ov_infer_request_free(request);
    ov_compiled_model_free(model);
    ov_core_free(core);
    return 0;
}
