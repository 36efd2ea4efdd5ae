#include "cases.h"

typedef struct {
    float score;
    int32_t index;
} ranked;

static int best_first(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->index - b->index;
}

static float plain_iou(edgecnn_box a, edgecnn_box b) {
    const float width = (a.x2 < b.x2 ? a.x2 : b.x2) - (a.x1 > b.x1 ? a.x1 : b.x1);
    const float height = (a.y2 < b.y2 ? a.y2 : b.y2) - (a.y1 > b.y1 ? a.y1 : b.y1);
    const float shared = (width > 0 ? width : 0) * (height > 0 ? height : 0);
    return shared / ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - shared);
}

size_t plain_nms(const edgecnn_box *boxes, const float *scores, const int32_t *classes,
                 size_t count, double iou_threshold, float score_threshold, int32_t *kept) {
    ranked *order = memory(count * sizeof *order);
    size_t admitted = 0, found = 0;
    for (size_t i = 0; i < count; i++)
        if (scores[i] >= score_threshold)
            order[admitted++] = (ranked){scores[i], (int32_t)i};
    qsort(order, admitted, sizeof *order, best_first);
    for (size_t i = 0; i < admitted; i++) {
        const int32_t box = order[i].index;
        bool suppressed = false;
        for (size_t k = 0; k < found && !suppressed; k++)
            suppressed = (!classes || classes[kept[k]] == classes[box]) &&
                         plain_iou(boxes[kept[k]], boxes[box]) > iou_threshold;
        if (!suppressed)
            kept[found++] = box;
    }
    return found;
}

/* One axis of a box near `object`. Whole numbers make IoUs that equal the threshold. */
static void place(const float object[2], float jitter, bool whole, float *low, float *high) {
    const float centre = object[0] + object[1] * noise_between(-jitter, jitter);
    const float half = object[1] * noise_between(0.5f - jitter, 0.5f + jitter);
    *low = whole ? floorf((centre - half) / 8) : centre - half;
    *high = whole ? floorf((centre + half) / 8) : centre + half;
}

static edgecnn_box *choose_boxes(size_t count) {
    static const float units[] = {1, 1, 1, 1, 1 / 640.0f, 1e-12f, 1e-21f, 1e-24f, 1e17f, 1e35f};
    static const float origins[] = {0, 0, 0, -320, 4000, -1e6f, 1e8f};
    const size_t objects = 1 + choose(2 << choose(9));
    const float jitter = (float)choose(12) / 20, largest = (float)(16 << choose(7));
    const bool whole = choose(3) == 0;
    const float origin = origins[choose(COUNT(origins))];
    float unit[2];
    unit[0] = units[choose(COUNT(units))];
    unit[1] = choose(8) ? unit[0] : 1 / unit[0] / (choose(2) ? 1 : 1e6f);

    float (*object)[2] = memory(2 * objects * sizeof *object);
    for (size_t i = 0; i < 2 * objects; i++) {
        object[i][0] = origin + noise_between(0, 640);
        object[i][1] = noise_between(2, largest);
    }
    const uint32_t oddness = choose(3) ? 0 : 1 + choose(100);
    edgecnn_box *boxes = memory(count * sizeof *boxes);
    for (size_t i = 0; i < count; i++) {
        const size_t owner = noise((uint32_t)objects);
        float v[4];
        place(object[2 * owner], jitter, whole, &v[0], &v[2]);
        place(object[2 * owner + 1], jitter, whole, &v[1], &v[3]);
        for (int k = 0; k < 4; k++)
            v[k] = noise(1000) < oddness ? odd_float() : v[k] * unit[k % 2];
        boxes[i] = (edgecnn_box){v[0], v[1], v[2], v[3]};
    }
    return boxes;
}

static float *choose_scores(size_t count) {
    const uint32_t levels = 1u << choose(25), oddness = choose(3) ? 0 : choose(256);
    const float lowest = choose(4) ? 0 : -0.5f;
    const uint32_t order = choose(8);
    float *scores = memory(count * sizeof *scores);
    for (size_t i = 0; i < count; i++) {
        const float rising = (float)i / (float)count, any = (float)noise(levels) / (float)levels;
        scores[i] = lowest + (order == 0 ? rising : order == 1 ? 1 - rising : any);
        if (noise(256) < oddness)
            scores[i] = odd_float();
    }
    return scores;
}

static int32_t *choose_classes(size_t count) {
    static const uint32_t steps[] = {1, 1, 64, 999, 0x80000001u};
    const uint32_t kinds = 1 + choose(2 << choose(7)), step = steps[choose(COUNT(steps))];
    int32_t *classes = memory(count * sizeof *classes);
    for (size_t i = 0; i < count; i++)
        classes[i] = (int32_t)(noise(kinds) * step);
    return classes;
}

void nms_case(void) {
    static const double ious[] = {0.5, 0.5, 0.45, 0.7, 0.25, 1 / 3.0, 0.1, 0.95, 0, 1, 1e-7, 1e-50};
    const size_t count = choose(2 << choose(11));
    const edgecnn_box *boxes = choose_boxes(count);
    const float *scores = choose_scores(count);
    const int32_t *classes = choose(2) ? choose_classes(count) : NULL;
    const size_t capacity = choose(4) ? count : choose((uint32_t)count + 2);
    const double iou = choose(32) ? ious[choose(COUNT(ious))] : odd_float();
    float least = choose(2) ? -INFINITY : (float)choose(8) / 8;
    spoil_float(&least);

    const size_t size = edgecnn_nms_scratch(count);
    int32_t *kept = memory(capacity * sizeof *kept);
    size_t found = 1;
    const edgecnn_status status = edgecnn_nms(boxes, scores, classes, count, iou, least, kept,
                                              capacity, &found, unaligned_memory(size), size);
    if (!(iou >= 0 && iou <= 1) || isnan(least)) {
        CHECK(status == EDGECNN_BAD_ARGUMENT && found == 0);
        return;
    }
    int32_t *expected = memory(count * sizeof *expected);
    const size_t all = plain_nms(boxes, scores, classes, count, iou, least, expected);
    CHECK(status == EDGECNN_OK && found == (all < capacity ? all : capacity));
    CHECK(memcmp(kept, expected, found * sizeof *kept) == 0);
    record(kept, found * sizeof *kept);

    for (size_t i = 1; i < count; i++) {
        const float plain = plain_iou(boxes[i - 1], boxes[i]);
        CHECK(edgecnn_iou(boxes[i - 1], boxes[i]) == (plain > 0 ? plain : 0));
    }
}
