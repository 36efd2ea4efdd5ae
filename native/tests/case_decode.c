/* Decoding int8 must equal decoding the floats that it stands for. */
#include "cases.h"

#define MOST_ELEMENTS 100000

typedef struct {
    edgecnn_output output;
    void *values;
    size_t size;
} tensor;

static edgecnn_output choose_output(int32_t head) {
    edgecnn_output output;
    output.head = head;
    output.classes = 1 + (int32_t)choose(head <= EDGECNN_LOGITS ? 1000 : 12);
    output.boxes = 1 + (int32_t)choose(head == EDGECNN_YOLOV8 ? 500 : 3);
    output.rows = 1 + (int32_t)choose(7);
    output.columns = 1 + (int32_t)choose(7);
    output.type = EDGECNN_INT8;
    output.scale = choose(2) ? 1 / 256.0f : noise_between(0.002f, 0.2f);
    output.box_scale = head == EDGECNN_YOLOV8 ? noise_between(0.1f, 1) : output.scale;
    output.zero_point = choose(2) ? -128 : (int32_t)choose(256) - 128;
    int32_t *integers[] = {&output.head,    &output.classes, &output.boxes,     &output.rows,
                           &output.columns, &output.type,    &output.zero_point};
    for (size_t i = 0; i < COUNT(integers); i++)
        spoil_int(integers[i]);
    spoil_float(&output.scale);
    if (head == EDGECNN_YOLOV8)
        spoil_float(&output.box_scale);
    else
        output.box_scale = output.scale;
    return output;
}

/* Fills pair[0] with int8 values and pair[1] with their floats. The first are coordinates. */
static void fill(tensor pair[2], edgecnn_output output, size_t count, size_t coordinates) {
    int8_t *stored = memory(count);
    float *real = memory(count * sizeof *real);
    const uint32_t rarity = 1u << choose(8);
    for (size_t i = 0; i < count; i++) {
        const bool high = i < coordinates || noise(rarity) == 0;
        stored[i] = (int8_t)((int32_t)noise(high ? 256 : 8) - 128);
        real[i] = ((float)stored[i] - (float)output.zero_point) *
                  (i < coordinates ? output.box_scale : output.scale);
    }
    pair[0] = (tensor){output, stored, count};
    output.type = EDGECNN_FLOAT32;
    pair[1] = (tensor){output, real, count * sizeof *real};
}

static void add_odd_values(const tensor *real) {
    const uint32_t oddness = choose(256);
    for (size_t i = 0; i < real->size / sizeof(float); i++)
        if (noise(255) < oddness)
            ((float *)real->values)[i] = odd_float();
}

static size_t classify(const tensor *t, edgecnn_prediction *best, size_t capacity) {
    size_t found;
    CHECK(edgecnn_classify(&t->output, t->values, t->size, best, capacity, &found) == EDGECNN_OK);
    record(best, found * sizeof *best);
    return found;
}

static void check_ranks(const tensor *t, const edgecnn_prediction *best, size_t found) {
    const float *values = t->values;
    for (size_t rank = 0; rank < found; rank++) {
        const int32_t index = best[rank].index;
        size_t better = 0;
        for (int32_t i = 0; i < t->output.classes; i++)
            better += values[i] > values[index] || (values[i] == values[index] && i < index);
        CHECK(better == rank && !isnan(best[rank].score));
    }
}

void classify_case(void) {
    const edgecnn_output output = choose_output(EDGECNN_SCORES + (int32_t)choose(2));
    const size_t capacity = choose(20);
    size_t found;
    if (edgecnn_classify(&output, "", 0, NULL, 0, &found) == EDGECNN_BAD_ARGUMENT)
        return;
    tensor pair[2];
    fill(pair, output, (size_t)output.classes, 0);
    edgecnn_prediction *a = memory(capacity * sizeof *a), *b = memory(capacity * sizeof *b);
    found = classify(&pair[0], a, capacity);
    CHECK(found == (capacity < (size_t)output.classes ? capacity : (size_t)output.classes));
    CHECK(classify(&pair[1], b, capacity) == found && memcmp(a, b, found * sizeof *a) == 0);
    add_odd_values(&pair[1]);
    check_ranks(&pair[1], b, classify(&pair[1], b, capacity));
}

typedef struct {
    edgecnn_input input;
    int32_t width, height;
    edgecnn_detect_options options;
    size_t capacity;
} request;

static size_t detect(const request *r, const tensor *t, edgecnn_detection *best) {
    const size_t size = edgecnn_detect_scratch(&t->output);
    size_t found = 1;
    const edgecnn_status status =
        edgecnn_detect(&r->input, r->width, r->height, &t->output, t->values, t->size, &r->options,
                       best, r->capacity, &found, unaligned_memory(size), size);
    CHECK(status == EDGECNN_OK || (status == EDGECNN_BAD_ARGUMENT && found == 0));
    for (size_t i = 0; i < found; i++) {
        const edgecnn_box box = best[i].box;
        CHECK(box.x1 >= 0 && box.y1 >= 0 && box.x2 <= r->width && box.y2 <= r->height);
        CHECK(best[i].index >= 0 && best[i].index < t->output.classes);
        CHECK(best[i].score >= r->options.score_threshold);
        CHECK(i == 0 || best[i].score <= best[i - 1].score);
    }
    record(&status, sizeof status);
    record(best, found * sizeof *best);
    return found;
}

void detect_case(void) {
    const edgecnn_output output = choose_output(EDGECNN_YOLOV1 + (int32_t)choose(3));
    request r;
    r.input = choose_input();
    r.width = 1 + (int32_t)choose(2000);
    r.height = 1 + (int32_t)choose(2000);
    r.options.iou_threshold = choose(11) / 10.0;
    r.options.score_threshold = ((float)choose(34) - 1) / 32;
    r.options.class_agnostic = (int32_t)choose(2);
    r.capacity = choose(1000);
    spoil_float(&r.options.score_threshold);

    const bool v8 = output.head == EDGECNN_YOLOV8;
    const double boxes = output.boxes, classes = output.classes;
    const double cells = 1.0 * output.rows * output.columns;
    const double count = v8 ? (4 + classes) * boxes : cells * (5 * boxes + classes);
    if (!edgecnn_detect_scratch(&output) || count > MOST_ELEMENTS ||
        (!v8 && cells * boxes * classes > MOST_ELEMENTS))
        return;
    tensor pair[2];
    fill(pair, output, (size_t)count, v8 ? 4 * (size_t)boxes : 0);
    edgecnn_detection *a = memory(r.capacity * sizeof *a), *b = memory(r.capacity * sizeof *b);
    const size_t found = detect(&r, &pair[0], a);
    CHECK(detect(&r, &pair[1], b) == found && memcmp(a, b, found * sizeof *a) == 0);
    add_odd_values(&pair[1]);
    detect(&r, &pair[1], b);
}
