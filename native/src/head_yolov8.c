/* YOLOv8: a column for each box, which is a candidate for its best class. */
#include "head.h"
#include "kernels.h"

static head_sizes measure_yolov8(const edgecnn_output *output) {
    const uint64_t boxes = (uint64_t)output->boxes;
    return (head_sizes){boxes, (4 + (uint64_t)output->classes) * boxes};
}

/* The lowest int8 value whose score reaches the threshold, or 128. */
static int32_t lowest_passing(const decoder *d) {
    int32_t q = -128;
    while (q < 128 && (float)(q - d->output->zero_point) * d->output->scale < d->threshold)
        q++;
    return q;
}

static void add_column(decoder *d, size_t column, size_t label) {
    const size_t columns = (size_t)d->output->boxes;
    float box[4];
    for (size_t i = 0; i < 4; i++)
        box[i] = coordinate_at(d->output, d->tensor, i * columns + column);
    add(d, box, (int32_t)label, score_at(d->output, d->tensor, (4 + label) * columns + column));
}

static void decode_yolov8_int8(decoder *d) {
    const size_t columns = (size_t)d->output->boxes;
    const int8_t *scores = (const int8_t *)d->tensor + 4 * columns;
    const int32_t lowest = lowest_passing(d);
    int8_t *best = d->spare;
    memcpy(best, scores, columns);
    best_kernels()->column_max_int8(scores, (size_t)d->output->classes, columns, best);
    for (size_t c = 0; c < columns; c++) {
        if (best[c] < lowest)
            continue;
        size_t label = 0;
        while (label + 1 < (size_t)d->output->classes && scores[label * columns + c] != best[c])
            label++;
        add_column(d, c, label);
    }
}

static void decode_yolov8_float(decoder *d) {
    const size_t columns = (size_t)d->output->boxes, classes = (size_t)d->output->classes;
    const float *scores = (const float *)d->tensor + 4 * columns, threshold = d->threshold;
    float *best = d->spare;
    for (size_t c = 0; c < columns; c++)
        best[c] = -INFINITY;
    best_kernels()->column_max_float(scores, classes, columns, best);
    for (size_t c = 0; c < columns; c++) {
        /* ARMv7's NEON cannot tell subnormal numbers apart. */
        if (best[c] > -FLT_MIN && best[c] < FLT_MIN && threshold < FLT_MIN)
            for (size_t label = 0; label < classes; label++)
                best[c] = MAX(scores[label * columns + c], best[c]);
        if (best[c] < threshold)
            continue;
        size_t label = 0;
        while (label < classes && scores[label * columns + c] != best[c])
            label++;
        if (label < classes)
            add_column(d, c, label);
    }
}

static void decode_yolov8(decoder *d) {
    if (d->output->type == EDGECNN_INT8)
        decode_yolov8_int8(d);
    else
        decode_yolov8_float(d);
}

const detector_head edgecnn_yolov8_head = {measure_yolov8, decode_yolov8};
