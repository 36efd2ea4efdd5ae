/* YOLOv1, in the paper's layout and in darknet's: each pair of a box and a class is a candidate. */
#include "head.h"

static head_sizes measure_yolov1(const edgecnn_output *output) {
    const uint64_t boxes = (uint64_t)output->boxes, classes = (uint64_t)output->classes;
    if (!is_side(output->rows) || !is_side(output->columns) || boxes * classes > MAX_COUNT)
        return (head_sizes){0, 0};
    const uint64_t cells = (uint64_t)output->rows * (uint64_t)output->columns;
    return (head_sizes){cells * boxes * classes, cells * (5 * boxes + classes)};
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
static int32_t lowest_product(const decoder *d) {
    const float unit = d->output->scale * d->output->scale;
    if (d->output->type != EDGECNN_INT8 || !(d->threshold > 0 && unit >= FLT_MIN))
        return INT32_MIN;
    return (int32_t)clamp(d->threshold / unit * 0.999f, 0, 65536);
}

static void add_cell_box(decoder *d, size_t cell, size_t first, int32_t label, float score) {
    const edgecnn_output *output = d->output;
    const float width = (float)d->input->width, height = (float)d->input->height;
    const size_t column = cell % (size_t)output->columns, row = cell / (size_t)output->columns;
    float v[4];
    for (size_t i = 0; i < 4; i++)
        v[i] = coordinate_at(output, d->tensor, first + i);
    const float box[4] = {(v[0] + (float)column) / (float)output->columns * width,
                          (v[1] + (float)row) / (float)output->rows * height, v[2] * v[2] * width,
                          v[3] * v[3] * height};
    add(d, box, label, score);
}

static void decode_yolov1(decoder *d) {
    const edgecnn_output *output = d->output;
    const int8_t *q = output->type == EDGECNN_INT8 ? d->tensor : NULL;
    const int32_t zero = output->zero_point, lowest = lowest_product(d);
    for (size_t cell = 0; cell < (size_t)output->rows * (size_t)output->columns; cell++)
        for (size_t box = 0; box < (size_t)output->boxes; box++) {
            const yolov1_indices at = locate(output, cell, box);
            const float confidence = score_at(output, d->tensor, at.confidence);
            for (int32_t label = 0; label < output->classes; label++) {
                const size_t index = at.classes + (size_t)label;
                if (q && (q[at.confidence] - zero) * (q[index] - zero) < lowest)
                    continue;
                const float score = confidence * score_at(output, d->tensor, index);
                if (score >= d->threshold)
                    add_cell_box(d, cell, at.coordinates, label, score);
            }
        }
}

const detector_head edgecnn_yolov1_head = {measure_yolov1, decode_yolov1};
