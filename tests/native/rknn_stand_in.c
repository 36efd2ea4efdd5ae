/* A stand-in for librknnrt.so and its NPU, for a model with one input and one output. It proves our
 * calls. It saves each input as the file RKNN_INPUT, after its type and its layout, and gives the
 * file RKNN_OUTPUT. With -DWITH_HEADER, it takes its types from Rockchip's own header. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef WITH_HEADER
#include <rknn_api.h>
#else
typedef uint64_t rknn_context;
typedef int rknn_query_cmd;
typedef void rknn_init_extend, rknn_run_extend, rknn_output_extend;
typedef struct {
    uint32_t index;
    void *buf;
    uint32_t size;
    uint8_t pass_through;
    int type, fmt;
} rknn_input;
typedef struct {
    uint8_t want_float, is_prealloc;
    uint32_t index;
    void *buf;
    uint32_t size;
} rknn_output;
#endif

int rknn_init(rknn_context *npu, void *model, uint32_t size, uint32_t flags, rknn_init_extend *x) {
    *npu = (uintptr_t)malloc(1); /* which a sanitiser misses, if it is not destroyed */
    if (size > 4 && !memcmp(model, "RKNN", 4) && !getenv("RKNN_OTHER_CHIP"))
        return 0;
    free((void *)(uintptr_t)*npu);
    return -13;
}

int rknn_destroy(rknn_context npu) {
    free((void *)(uintptr_t)npu);
    return 0;
}

int rknn_query(rknn_context npu, rknn_query_cmd command, void *answer, uint32_t size) {
    const uint32_t counts[] = {1, 1};
    memcpy(answer, counts, sizeof counts);
    return command || size != sizeof counts;
}

int rknn_inputs_set(rknn_context npu, uint32_t count, rknn_input *inputs) {
    FILE *file = fopen(getenv("RKNN_INPUT"), "wb");
    fputc(inputs->type, file);
    fputc(inputs->fmt, file);
    fwrite(inputs->buf, 1, inputs->size, file);
    return fclose(file) || count != 1 || inputs->index || inputs->pass_through;
}

int rknn_run(rknn_context npu, rknn_run_extend *x) { return 0; }

int rknn_outputs_get(rknn_context npu, uint32_t count, rknn_output *outputs,
                     rknn_output_extend *x) {
    FILE *file = fopen(getenv("RKNN_OUTPUT"), "rb");
    const size_t size = fread(outputs->buf, 1, outputs->size, file);
    return fclose(file) || size != outputs->size || !outputs->want_float || !outputs->is_prealloc;
}

int rknn_outputs_release(rknn_context npu, uint32_t count, rknn_output *outputs) { return 0; }
