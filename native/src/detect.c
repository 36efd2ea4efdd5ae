/* A detector's output to candidates in the input's pixels, through NMS, to the frame's pixels. */
#include "kernels.h"
#include "output.h"

typedef struct {
    const edgecnn_input *input;
    const edgecnn_output *output;
    const void *tensor;
    float threshold;

    edgecnn_box *boxes;
    float *scores;
    int32_t *classes;
    size_t count;

    int32_t *kept;
    void *column_best; /* YOLOv8's, which shares its memory with `kept` */
    void *nms_scratch;
    size_t nms_scratch_size;
} decoder;

static void add(decoder *d, const float centre_and_size[4], int32_t label, float score) {
    const float x = centre_and_size[0], half_width = centre_and_size[2] / 2;
    const float y = centre_and_size[1], half_height = centre_and_size[3] / 2;
    const edgecnn_box box = {x - half_width, y - half_height, x + half_width, y + half_height};
    if (!isfinite(box.x1) || !isfinite(box.y1) || !isfinite(box.x2) || !isfinite(box.y2))
        return;
    d->boxes[d->count] = box;
    d->scores[d->count] = score;
    d->classes[d->count++] = label;
}

/* ---- YOLOv8 ---- */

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
    int8_t *best = d->column_best;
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
    float *best = d->column_best;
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

/* ---- YOLOv1 ---- */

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

/* ---- Entry points ---- */

/* Gives the scratch size and the tensor's, or 0 if the output is not a valid detector's. */
static size_t plan(decoder *d, const edgecnn_output *output, void *scratch, uint64_t *tensor_size) {
    if (!is_output(output) || !is_count(output->boxes) ||
        (output->type == EDGECNN_INT8 && !is_quantisation(output->box_scale, output->zero_point)))
        return 0;
    const uint64_t boxes = (uint64_t)output->boxes, classes = (uint64_t)output->classes;
    uint64_t candidates = boxes, elements = (4 + classes) * boxes;
    if (output->head == EDGECNN_YOLOV1 || output->head == EDGECNN_YOLOV1_DARKNET) {
        if (!is_side(output->rows) || !is_side(output->columns) || boxes * classes > MAX_COUNT)
            return 0;
        const uint64_t cells = (uint64_t)output->rows * (uint64_t)output->columns;
        candidates = cells * boxes * classes;
        elements = cells * (5 * boxes + classes);
    } else if (output->head != EDGECNN_YOLOV8)
        return 0;
    if (candidates > MAX_COUNT)
        return 0;
    *tensor_size = elements * element_size(output->type);

    arena a = arena_in(scratch);
    d->boxes = arena_take(&a, candidates, sizeof *d->boxes);
    d->scores = arena_take(&a, candidates, sizeof *d->scores);
    d->classes = arena_take(&a, candidates, sizeof *d->classes);
    d->kept = d->column_best = arena_take(&a, candidates, sizeof *d->kept);
    d->nms_scratch_size = edgecnn_nms_scratch((size_t)candidates);
    d->nms_scratch = arena_take(&a, d->nms_scratch_size, 1);
    return arena_size(&a);
}

static float in_frame(float value, span along) {
    const float scale = (float)along.source / (float)along.scaled;
    return clamp((value - (float)along.offset) * scale, 0, (float)along.source);
}

size_t edgecnn_detect_scratch(const edgecnn_output *output) {
    decoder d;
    uint64_t tensor_size;
    return plan(&d, output, NULL, &tensor_size);
}

edgecnn_status edgecnn_detect(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                              const edgecnn_output *output, const void *tensor, size_t tensor_size,
                              const edgecnn_detect_options *options, edgecnn_detection *detections,
                              size_t capacity, size_t *found, void *scratch, size_t scratch_size) {
    decoder d;
    placement at;
    uint64_t expected_size;
    if (!found)
        return EDGECNN_BAD_ARGUMENT;
    *found = 0;
    const size_t needed = plan(&d, output, NULL, &expected_size);
    if (!needed || !edgecnn_place(input, frame_width, frame_height, &at) || !tensor || !options ||
        !is_thresholds(options->iou_threshold, options->score_threshold) ||
        (capacity && !detections) || !scratch)
        return EDGECNN_BAD_ARGUMENT;
    if (tensor_size != expected_size)
        return EDGECNN_WRONG_SIZE;
    if (scratch_size < needed)
        return EDGECNN_SMALL_SCRATCH;

    plan(&d, output, scratch, &expected_size);
    d.input = input;
    d.output = output;
    d.tensor = tensor;
    d.threshold = options->score_threshold;
    d.count = 0;
    if (output->head != EDGECNN_YOLOV8)
        decode_yolov1(&d);
    else if (output->type == EDGECNN_INT8)
        decode_yolov8_int8(&d);
    else
        decode_yolov8_float(&d);

    const edgecnn_status status =
        edgecnn_nms(d.boxes, d.scores, options->class_agnostic ? NULL : d.classes, d.count,
                    options->iou_threshold, -INFINITY, d.kept, capacity, found, d.nms_scratch,
                    d.nms_scratch_size);
    for (size_t i = 0; i < *found; i++) {
        const edgecnn_box box = d.boxes[d.kept[i]];
        detections[i].box = (edgecnn_box){in_frame(box.x1, at.x), in_frame(box.y1, at.y),
                                          in_frame(box.x2, at.x), in_frame(box.y2, at.y)};
        detections[i].index = d.classes[d.kept[i]];
        detections[i].score = d.scores[d.kept[i]];
    }
    return status;
}
