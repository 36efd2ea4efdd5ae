/* YOLOv1, in the paper's layout and in darknet's: each pair of a box and a class is a candidate. */
#include "objects.h"

uint64_t edgecnn_yolov1_candidates(const edgecnn_output *output) {
    const uint64_t pairs = (uint64_t)output->boxes * (uint64_t)output->classes;
    const bool valid = (output->head == EDGECNN_YOLOV1 || output->head == EDGECNN_YOLOV1_DARKNET) &&
                       is_side(output->rows) && is_side(output->columns) && pairs <= MAX_COUNT;
    return valid ? (uint64_t)output->rows * (uint64_t)output->columns * pairs : 0;
}

uint64_t edgecnn_yolov1_elements(const edgecnn_output *output) {
    return (uint64_t)output->rows * (uint64_t)output->columns *
           (5 * (uint64_t)output->boxes + (uint64_t)output->classes);
}

typedef struct {
    size_t coordinates, confidence, classes;
} yolov1_indices;

static yolov1_indices locate(const edgecnn_output *output, size_t cell, size_t box) {
    const size_t cells = (size_t)output->rows * (size_t)output->columns;
    const size_t boxes = (size_t)output->boxes, classes = (size_t)output->classes;
    if (output->head == EDGECNN_YOLOV1_DARKNET)
        return (yolov1_indices){cells * (classes + boxes) + (cell * boxes + box) * 4,
                                cells * classes + cell * boxes + box, cell * classes};
    const size_t start = cell * (5 * boxes + classes);
    return (yolov1_indices){start + 5 * box, start + 5 * box + 4, start + 5 * boxes};
}

/* A product of two int8 values, less their zero point, below which no score passes. */
static int32_t lowest_product(const edgecnn_output *output, float threshold) {
    const float unit = output->scale * output->scale;
    if (output->type != EDGECNN_INT8 || !(threshold > 0 && unit >= FLT_MIN))
        return INT32_MIN;
    return (int32_t)clamp(threshold / unit * 0.999f, 0, 65536);
}

static edgecnn_box box_at(const edgecnn_input *input, const edgecnn_output *output,
                          const void *tensor, size_t cell, size_t first) {
    const float width = (float)input->width, height = (float)input->height;
    const size_t column = cell % (size_t)output->columns, row = cell / (size_t)output->columns;
    float v[4];
    for (size_t i = 0; i < 4; i++)
        v[i] = coordinate_at(output, tensor, first + i);
    const float box[4] = {(v[0] + (float)column) / (float)output->columns * width,
                          (v[1] + (float)row) / (float)output->rows * height, v[2] * v[2] * width,
                          v[3] * v[3] * height};
    return centred_box(box);
}

void edgecnn_read_yolov1(const edgecnn_input *input, const edgecnn_output *output,
                         const void *tensor, float threshold, candidates *c) {
    const int8_t *q = output->type == EDGECNN_INT8 ? tensor : NULL;
    const int32_t zero = output->zero_point, lowest = lowest_product(output, threshold);
    for (size_t cell = 0; cell < (size_t)output->rows * (size_t)output->columns; cell++)
        for (size_t box = 0; box < (size_t)output->boxes; box++) {
            const yolov1_indices at = locate(output, cell, box);
            const float confidence = score_at(output, tensor, at.confidence);
            for (int32_t label = 0; label < output->classes; label++) {
                const size_t index = at.classes + (size_t)label;
                if (q && (q[at.confidence] - zero) * (q[index] - zero) < lowest)
                    continue;
                const float score = confidence * score_at(output, tensor, index);
                if (!(score >= threshold))
                    continue;
                c->boxes[c->count] = box_at(input, output, tensor, cell, at.coordinates);
                c->scores[c->count] = score;
                c->classes[c->count] = label;
                c->count += is_finite_box(c->boxes[c->count]);
            }
        }
}
