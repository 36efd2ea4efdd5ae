#include "pipeline.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *subject, const char *reason) {
    fprintf(stderr, "%s: %s\n", subject, reason);
    exit(EXIT_FAILURE);
}

static void check(const char *step, edgecnn_status status) {
    if (status != EDGECNN_OK)
        fail(step, edgecnn_status_text(status));
}

/* The library never allocates. A camera program would ask once, and keep the memory. */
static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        fail("calloc", "Out of memory.");
    return memory;
}

/* The next number in a PPM header, and the one space after it. 0 if there is none up to 65535. */
static int32_t read_number(FILE *file) {
    int32_t number = 0;
    int c = fgetc(file);
    for (int comment = 0; c != EOF && (comment || isspace(c) || c == '#'); c = fgetc(file))
        comment = c == '#' || (comment && c != '\n');
    for (; isdigit(c) && number <= 65535; c = fgetc(file))
        number = 10 * number + (c - '0');
    return isspace(c) && number <= 65535 ? number : 0;
}

edgecnn_frame read_frame(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail(path, strerror(errno));
    const int kind = fgetc(file) == 'P' ? fgetc(file) : 0;
    edgecnn_frame frame;
    frame.width = read_number(file);
    frame.height = read_number(file);
    if ((kind != '5' && kind != '6') || !frame.width || !frame.height || read_number(file) != 255)
        fail(path, "Not an 8-bit binary PPM or PGM file. Convert the image to one.");
    frame.format = kind == '6' ? EDGECNN_RGB : EDGECNN_GREY;
    frame.stride = (size_t)frame.width * (kind == '6' ? 3 : 1);

    uint8_t *pixels = allocate((size_t)frame.height, frame.stride);
    if (fread(pixels, frame.stride, (size_t)frame.height, file) != (size_t)frame.height)
        fail(path, "The file is cut off. Copy it again.");
    fclose(file);
    frame.pixels = pixels;
    return frame;
}

void free_frame(const edgecnn_frame *frame) { free((void *)frame->pixels); }

void frame_to_tensor(const edgecnn_frame *frame, void *input) {
    const size_t size = edgecnn_preprocess_scratch(&model_input, frame->width, frame->height);
    void *scratch = allocate(size, 1);
    check("preprocess",
          edgecnn_preprocess(&model_input, frame, input, MODEL_INPUT_BYTES, scratch, size));
    free(scratch);
}

#if MODEL_IS_CLASSIFIER

void print_answers(const edgecnn_frame *frame, const edgecnn_tensor *outputs) {
    edgecnn_prediction best[5];
    size_t found;
    (void)frame;
    check("classify",
          edgecnn_classify(&model_output, outputs->data, outputs->size, best, 5, &found));
    for (size_t i = 0; i < found; i++)
        printf("%.4f %s\n", best[i].score, model_labels[best[i].index]);
}

#elif MODEL_HAS_OBJECTS || MODEL_IS_DETECTOR

void print_answers(const edgecnn_frame *frame, const edgecnn_tensor *outputs) {
    edgecnn_detection best[100];
    size_t found;
#if MODEL_HAS_OBJECTS
    const size_t size = edgecnn_objects_scratch(&model_objects);
    void *scratch = allocate(size, 1);
    check("detect", edgecnn_find_objects(&model_input, frame->width, frame->height, &model_objects,
                                         outputs, MODEL_OUTPUTS, &model_detect_options, best, NULL,
                                         100, &found, scratch, size));
#else /* YOLOv1 */
    const size_t size = edgecnn_detect_scratch(&model_output);
    void *scratch = allocate(size, 1);
    check("detect",
          edgecnn_detect(&model_input, frame->width, frame->height, &model_output, outputs->data,
                         outputs->size, &model_detect_options, best, 100, &found, scratch, size));
#endif
    free(scratch);
    for (size_t i = 0; i < found; i++) {
        const edgecnn_box box = best[i].box;
        printf("%.4f %.1f %.1f %.1f %.1f %s\n", best[i].score, box.x1, box.y1, box.x2, box.y2,
               model_labels[best[i].index]);
    }
}

#else
#error "The examples need a classifier or a detector. Export the model with --head."
#endif
