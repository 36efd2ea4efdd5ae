/* Preprocesses a frame for the bundle in the current folder, and decodes its reference output. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { WIDTH = 37, HEIGHT = 23, STRIDE = 120, CAPACITY = 4 };

static void preprocess(int32_t format) {
    uint8_t pixels[HEIGHT * STRIDE];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i / 7);
    const edgecnn_frame frame = {pixels, WIDTH, HEIGHT, STRIDE, format};
    model_input_value tensor[MODEL_INPUT_COUNT];
    const size_t size = edgecnn_preprocess_scratch(&model_input, WIDTH, HEIGHT);
    void *scratch = malloc(size);
    if (edgecnn_preprocess(&model_input, &frame, tensor, MODEL_INPUT_BYTES, scratch, size))
        exit(1);
    free(scratch);
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < sizeof tensor; i++)
        hash = (hash ^ ((const uint8_t *)tensor)[i]) * 16777619u;
    printf("input %08x\n", (unsigned)hash);
}

static void decode(const model_output_0_value *tensor) {
#if MODEL_IS_CLASSIFIER
    edgecnn_prediction best[CAPACITY];
    size_t found;
    if (edgecnn_classify(&model_output, tensor, MODEL_OUTPUT_0_BYTES, best, CAPACITY, &found))
        exit(1);
    for (size_t i = 0; i < found; i++)
        printf("%s %.9g\n", model_labels[best[i].index], best[i].score);
#elif MODEL_IS_DETECTOR
    edgecnn_detection best[CAPACITY];
    size_t found;
    const size_t size = edgecnn_detect_scratch(&model_output);
    void *scratch = malloc(size);
    if (edgecnn_detect(&model_input, WIDTH, HEIGHT, &model_output, tensor, MODEL_OUTPUT_0_BYTES,
                       &model_detect_options, best, CAPACITY, &found, scratch, size))
        exit(1);
    free(scratch);
    for (const edgecnn_detection *d = best; d < best + found; d++)
        printf("%s %.9g at %.9g %.9g %.9g %.9g\n", model_labels[d->index], d->score, d->box.x1,
               d->box.y1, d->box.x2, d->box.y2);
#else
    (void)tensor;
#endif
}

int main(void) {
    preprocess(EDGECNN_RGB);
    preprocess(EDGECNN_BGR);
    preprocess(EDGECNN_GREY);
    model_output_0_value tensor[MODEL_OUTPUT_0_COUNT];
    FILE *file = fopen("reference_output_0.bin", "rb");
    if (!file || fread(tensor, sizeof tensor, 1, file) != 1)
        return 1;
    decode(tensor);
    return fclose(file);
}
