/* NMS's arguments and memory. The search itself is in lanes_nms.h. */
#include "kernels.h"

float edgecnn_iou(edgecnn_box a, edgecnn_box b) {
    const float width = MIN(a.x2, b.x2) - MAX(a.x1, b.x1);
    const float height = MIN(a.y2, b.y2) - MAX(a.y1, b.y1);
    const float shared = width * height;
    const float areas = (a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1);
    const float iou = shared / (areas - shared);
    return width > 0 && height > 0 && iou > 0 ? iou : 0;
}

/* The float f for which x > f equals x > value, for every float x. */
static float round_down(double value) {
    float result = (float)value;
    if ((double)result > value) {
        const int32_t below = float_key(result) - 1;
        memcpy(&result, &below, sizeof result);
    }
    return result;
}

static inline size_t lay_out(nms_job *job, size_t count, void *scratch) {
    arena a = arena_in(scratch);
    const size_t room = count + MAX_LANES;
    job->open = arena_take(&a, room, sizeof(int32_t));
    job->keys = arena_take(&a, room, sizeof(int32_t));
    job->slots = arena_take(&a, room, sizeof(int32_t));
    job->order = arena_take(&a, room, sizeof(int32_t));
    job->best = arena_take(&a, room, sizeof(int32_t));
    job->blocks = arena_take(&a, room, 6 * sizeof(float));
    job->cell_starts = arena_take(&a, count / BOXES_PER_CELL + 3, sizeof(int32_t));
    job->sort.items = arena_take(&a, room, sizeof(sort_item));
    job->sort.spare = arena_take(&a, room, sizeof(sort_item));
    job->sort.counts = arena_take(&a, 4, sizeof *job->sort.counts);
    return arena_size(&a);
}

size_t edgecnn_nms_scratch(size_t count) {
    nms_job job;
    return count <= MAX_COUNT ? lay_out(&job, count, NULL) : 0;
}

edgecnn_status edgecnn_nms(const edgecnn_box *boxes, const float *scores, const int32_t *classes,
                           size_t count, double iou_threshold, float score_threshold, int32_t *kept,
                           size_t capacity, size_t *found, void *scratch, size_t scratch_size) {
    if (!found)
        return EDGECNN_BAD_ARGUMENT;
    *found = 0;
    if (count > MAX_COUNT || !is_thresholds(iou_threshold, score_threshold))
        return EDGECNN_BAD_ARGUMENT;
    if (count == 0 || capacity == 0)
        return EDGECNN_OK;
    if (!boxes || !scores || !kept || !scratch)
        return EDGECNN_BAD_ARGUMENT;
    if (scratch_size < edgecnn_nms_scratch(count))
        return EDGECNN_SMALL_SCRATCH;

    nms_job job;
    job.boxes = boxes;
    job.scores = scores;
    job.classes = classes;
    job.count = (int32_t)count;
    job.iou_threshold = round_down(iou_threshold);
    job.score_threshold = score_threshold;
    job.kept = kept;
    job.capacity = (int32_t)MIN(capacity, count);
    job.found = 0;
    lay_out(&job, count, scratch);
    best_kernels()->nms(&job);
    *found = (size_t)job.found;
    return EDGECNN_OK;
}
