/* Any detector whose boxes and scores views can describe. */
#include "objects.h"
#include "best.h"
#include "kernels.h"
#include "nms.h"

#define END2END_ANSWERS 300

typedef struct {
    best_few best; /* by item * channels + class */
    void *peaks;   /* four bytes for each item */
    edgecnn_box *boxes;
    float *scores;
    int32_t *classes, *items, *kept;
    void *nms_scratch;
    size_t nms_scratch_size;
} objects_job;

static bool has(const edgecnn_view *view, int32_t channels) {
    return view->channels == channels && (!channels || is_view(view));
}

static bool may_have(const edgecnn_view *view, int32_t channels) {
    return !view->channels || has(view, channels);
}

static bool is_objects(const edgecnn_objects *o) {
    return o && is_count(o->items) && is_count(o->candidates) && has(&o->boxes, 4) &&
           is_view(&o->scores) && (int64_t)o->items * o->scores.channels <= INT32_MAX &&
           may_have(&o->objectness, 1) && may_have(&o->classes, 1) && has(&o->x, o->y.channels) &&
           has(&o->y, o->x.channels) && may_have(&o->visibility, o->x.channels) &&
           has(&o->coefficients, o->prototypes.values.channels) &&
           (!o->coefficients.channels || is_map(&o->prototypes)) &&
           (!o->grids.stride || (is_side(o->grids.stride) && o->grids.priors >= 0));
}

edgecnn_status edgecnn_check_objects(const edgecnn_input *input, int32_t frame_width,
                                     int32_t frame_height, const edgecnn_objects *o,
                                     const edgecnn_tensor *tensors, size_t tensor_count,
                                     placement *at) {
    if (!is_objects(o) || !edgecnn_place(input, frame_width, frame_height, at))
        return EDGECNN_BAD_ARGUMENT;
    const edgecnn_view *views[] = {&o->boxes, &o->scores, &o->objectness, &o->classes,
                                   &o->x,     &o->y,      &o->visibility, &o->coefficients};
    edgecnn_status status = EDGECNN_OK;
    for (size_t i = 0; i < sizeof views / sizeof *views && !status; i++)
        status = check_view(views[i], o->items, tensors, tensor_count);
    if (status || !o->coefficients.channels)
        return status;
    const edgecnn_map *map = &o->prototypes;
    return check_view(&map->values, map->width * map->height, tensors, tensor_count);
}

grid_cell edgecnn_item_cell(const edgecnn_input *input, const edgecnn_grids *grids, int32_t item) {
    const int32_t groups = (int32_t)(sizeof grids->sizes / sizeof *grids->sizes / 2);
    for (int32_t group = 0, stride = grids->stride; group < groups && is_side(stride); group++) {
        const int32_t columns = (input->width - 1) / stride + 1;
        const int32_t rows = (input->height - 1) / stride + 1;
        if (item / columns < rows)
            return (grid_cell){((float)(item % columns) + 0.5f) * (float)stride,
                               ((float)(item / columns) + 0.5f) * (float)stride, (float)stride,
                               &grids->sizes[2 * group]};
        item -= columns * rows;
        if ((group + 1) % MAX(grids->priors, 1) == 0)
            stride *= 2;
    }
    return (grid_cell){NAN, NAN, NAN, grids->sizes};
}

static edgecnn_box cell_box(grid_cell c, bool has_prior, const float v[4]) {
    if (!has_prior)
        return (edgecnn_box){c.x - v[0] * c.side, c.y - v[1] * c.side, c.x + v[2] * c.side,
                             c.y + v[3] * c.side};
    const float box[4] = {c.x + (2 * v[0] - 1) * c.side, c.y + (2 * v[1] - 1) * c.side,
                          4 * v[2] * v[2] * c.prior[0], 4 * v[3] * v[3] * c.prior[1]};
    return centred_box(box);
}

edgecnn_box edgecnn_item_box(const edgecnn_input *input, const edgecnn_objects *objects,
                             const edgecnn_tensor *tensors, int32_t item) {
    float v[4];
    for (int32_t i = 0; i < 4; i++) {
        const int32_t channel = objects->flags & EDGECNN_Y_FIRST ? i ^ 1 : i;
        v[i] = value_at(&objects->boxes, tensors, item, channel);
        if (objects->flags & EDGECNN_RELATIVE)
            v[i] *= (float)(i % 2 ? input->height : input->width);
    }
    if (objects->grids.stride)
        return cell_box(edgecnn_item_cell(input, &objects->grids, item), objects->grids.priors, v);
    return objects->flags & EDGECNN_CORNERS ? (edgecnn_box){v[0], v[1], v[2], v[3]}
                                            : centred_box(v);
}

static size_t plan(objects_job *job, const edgecnn_objects *objects, void *scratch) {
    const size_t most = (size_t)objects->candidates;
    arena a = arena_in(scratch);
    job->best = (best_few){arena_take(&a, most, sizeof *job->best.items), 0, most};
    job->peaks = arena_take(&a, (uint64_t)objects->items, sizeof(float));
    job->boxes = arena_take(&a, most, sizeof *job->boxes);
    job->scores = arena_take(&a, most, sizeof *job->scores);
    job->classes = arena_take(&a, most, sizeof *job->classes);
    job->items = arena_take(&a, most, sizeof *job->items);
    job->kept = arena_take(&a, most, sizeof *job->kept);
    job->nms_scratch_size = edgecnn_nms_scratch(most);
    job->nms_scratch = arena_take(&a, job->nms_scratch_size, 1);
    if (objects->coefficients.channels) {
        const uint64_t cells = (uint64_t)(objects->prototypes.width * objects->prototypes.height);
        a.used = MAX(a.used, cells * sizeof(float));
    }
    return arena_size(&a);
}

size_t edgecnn_objects_scratch(const edgecnn_objects *objects) {
    objects_job job;
    return is_objects(objects) ? plan(&job, objects, NULL) : 0;
}

/* Where each class has a row of scores, vectors find every item's highest. False otherwise. */
static bool find_peaks(const edgecnn_objects *o, const edgecnn_tensor *tensors, void *peaks) {
    const edgecnn_view *view = &o->scores;
    const size_t rows = (size_t)view->channels, columns = (size_t)o->items;
    const void *data = tensors[view->tensor].data;
    if (view->item_step != 1 || view->channel_step != o->items || !is_real(view))
        return false;
    if (view->type == EDGECNN_INT8) {
        memset(peaks, -128, columns);
        best_kernels()->column_max_int8((const int8_t *)data + view->start, rows, columns, peaks);
    } else {
        memset(peaks, 0, columns * sizeof(float));
        best_kernels()->column_max_float((const float *)data + view->start, rows, columns, peaks);
    }
    return true;
}

static void offer_item(const edgecnn_objects *o, const edgecnn_tensor *tensors, int32_t item,
                       float factor, float threshold, best_few *best) {
    const edgecnn_view view = o->scores;
    edgecnn_prediction top = {-1, 0};
    for (int32_t c = o->flags & EDGECNN_BACKGROUND ? 1 : 0; c < view.channels; c++) {
        const float score = factor * value_at(&view, tensors, item, c);
        if (!(score >= threshold))
            continue;
        if (o->flags & EDGECNN_EVERY_CLASS)
            offer(best, item * view.channels + c, score);
        else if (top.index < 0 || score > top.score)
            top = (edgecnn_prediction){item * view.channels + c, score};
    }
    if (top.index >= 0)
        offer(best, top.index, top.score);
}

static void choose_candidates(objects_job *job, const edgecnn_objects *o,
                              const edgecnn_tensor *tensors, float threshold) {
    /* ARMv7's NEON cannot tell subnormal numbers apart. */
    const bool sieve =
        !o->objectness.channels && threshold >= FLT_MIN && find_peaks(o, tensors, job->peaks);
    const edgecnn_tensor peaks = {job->peaks, 0};
    edgecnn_view peak = o->scores;
    peak.tensor = peak.start = 0;
    for (int32_t item = 0; item < o->items; item++) {
        const float factor =
            o->objectness.channels ? value_at(&o->objectness, tensors, item, 0) : 1;
        if (factor >= threshold && (!sieve || value_at(&peak, &peaks, item, 0) >= threshold))
            offer_item(o, tensors, item, factor, threshold, &job->best);
    }
    sort_best(&job->best);
}

static size_t read_candidates(objects_job *job, const edgecnn_input *input,
                              const edgecnn_objects *o, const edgecnn_tensor *tensors) {
    size_t count = 0;
    for (size_t i = 0; i < job->best.count; i++) {
        const edgecnn_prediction candidate = job->best.items[i];
        const int32_t item = job->items[count] = candidate.index / o->scores.channels;
        job->boxes[count] = edgecnn_item_box(input, o, tensors, item);
        job->scores[count] = candidate.score;
        job->classes[count] =
            o->classes.channels
                ? (int32_t)clamp(value_at(&o->classes, tensors, item, 0) + 0.5f, 0, MAX_COUNT)
                : candidate.index % o->scores.channels;
        count += is_finite_box(job->boxes[count]);
    }
    return count;
}

edgecnn_status edgecnn_find_objects(const edgecnn_input *input, int32_t frame_width,
                                    int32_t frame_height, const edgecnn_objects *objects,
                                    const edgecnn_tensor *tensors, size_t tensor_count,
                                    const edgecnn_detect_options *options,
                                    edgecnn_detection *detections, int32_t *items, size_t capacity,
                                    size_t *found, void *scratch, size_t scratch_size) {
    objects_job job;
    placement at;
    if (!found)
        return EDGECNN_BAD_ARGUMENT;
    *found = 0;
    if (!options || !is_thresholds(options->iou_threshold, options->score_threshold) ||
        (capacity && !detections) || !scratch)
        return EDGECNN_BAD_ARGUMENT;
    edgecnn_status status = edgecnn_check_objects(input, frame_width, frame_height, objects,
                                                  tensors, tensor_count, &at);
    if (status)
        return status;
    const size_t needed = plan(&job, objects, NULL);
    if (!needed || scratch_size < needed)
        return EDGECNN_SMALL_SCRATCH;

    plan(&job, objects, scratch);
    choose_candidates(&job, objects, tensors, options->score_threshold);
    const size_t count = read_candidates(&job, input, objects, tensors);
    if (objects->flags & EDGECNN_NO_NMS)
        for (; *found < MIN(count, capacity); ++*found)
            job.kept[*found] = (int32_t)*found;
    else
        status = edgecnn_nms(job.boxes, job.scores, options->class_agnostic ? NULL : job.classes,
                             count, options->iou_threshold, -INFINITY, job.kept, capacity, found,
                             job.nms_scratch, job.nms_scratch_size);
    for (size_t i = 0; i < *found; i++) {
        const int32_t k = job.kept[i];
        detections[i] =
            (edgecnn_detection){box_in_frame(job.boxes[k], &at), job.classes[k], job.scores[k]};
        if (items)
            items[i] = job.items[k];
    }
    return status;
}

bool edgecnn_as_objects(const edgecnn_output *out, edgecnn_objects *o) {
    if (!is_output(out) || !is_count(out->boxes) ||
        (out->head != EDGECNN_YOLOV5 && out->head != EDGECNN_YOLO_END2END))
        return false;
    const bool rows = out->head == EDGECNN_YOLOV5;
    const int32_t item_step = rows ? 5 + out->classes : 1, step = rows ? 1 : out->boxes;
    memset(o, 0, sizeof *o);
    o->items = out->boxes;
    o->candidates = rows ? out->boxes : END2END_ANSWERS;
    o->flags = rows ? 0 : EDGECNN_CORNERS | EDGECNN_EVERY_CLASS | EDGECNN_NO_NMS;
    o->boxes = (edgecnn_view){0, 4, 0, item_step, step, out->type, out->box_scale, out->zero_point};
    o->scores = (edgecnn_view){0,    out->classes, rows ? 5 : 4 * step, item_step,
                               step, out->type,    out->scale,          out->zero_point};
    if (rows)
        o->objectness =
            (edgecnn_view){0, 1, 4, item_step, step, out->type, out->scale, out->zero_point};
    return true;
}
