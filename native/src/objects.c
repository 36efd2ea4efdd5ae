/* The decoder for any detector whose boxes and scores an edgecnn_objects describes. It tests the
 * scores first, and decodes only the boxes that pass. */
#include "objects.h"
#include "best.h"
#include "kernels.h"
#include "nms.h"

typedef struct {
    candidates found;
    best_few best; /* by item * channels + class */
    void *peaks;   /* four bytes for each item */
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
        return cell_box(item_cell(input, &objects->grids, item), objects->grids.priors, v);
    return objects->flags & EDGECNN_CORNERS ? (edgecnn_box){v[0], v[1], v[2], v[3]}
                                            : centred_box(v);
}

candidates edgecnn_take_candidates(arena *a, size_t most, bool with_items, uint64_t spare) {
    candidates c;
    c.boxes = arena_take(a, most, sizeof *c.boxes);
    c.scores = arena_take(a, most, sizeof *c.scores);
    c.classes = arena_take(a, most, sizeof *c.classes);
    c.kept = arena_take(a, most, sizeof *c.kept);
    c.items = with_items ? arena_take(a, most, sizeof *c.items) : NULL;
    c.count = 0;
    c.spare_size = edgecnn_nms_scratch(most);
    c.spare = arena_take(a, MAX(c.spare_size, spare), 1);
    return c;
}

static size_t plan(objects_job *job, const edgecnn_objects *o, bool with_items, void *scratch) {
    const size_t most = (size_t)o->candidates, best_size = most * sizeof *job->best.items;
    arena a = arena_in(scratch);
    job->found = edgecnn_take_candidates(&a, most, with_items,
                                         best_size + (uint64_t)o->items * sizeof(float));
    job->best = (best_few){job->found.spare, 0, most};
    job->peaks = scratch ? (char *)job->found.spare + best_size : NULL;
    if (o->coefficients.channels)
        a.used =
            MAX(a.used, (uint64_t)(o->prototypes.width * o->prototypes.height) * sizeof(float));
    return arena_size(&a);
}

size_t edgecnn_decoder_scratch(const edgecnn_objects *objects, bool with_items) {
    objects_job job;
    return is_objects(objects) ? plan(&job, objects, with_items, NULL) : 0;
}

size_t edgecnn_objects_scratch(const edgecnn_objects *objects) {
    return edgecnn_decoder_scratch(objects, true);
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

static void read_candidates(objects_job *job, const edgecnn_input *input, const edgecnn_objects *o,
                            const edgecnn_tensor *tensors) {
    candidates *c = &job->found;
    for (size_t i = 0; i < job->best.count; i++) {
        const edgecnn_prediction candidate = job->best.items[i];
        const int32_t item = candidate.index / o->scores.channels;
        if (c->items)
            c->items[c->count] = item;
        c->boxes[c->count] = edgecnn_item_box(input, o, tensors, item);
        c->scores[c->count] = candidate.score;
        c->classes[c->count] =
            o->classes.channels
                ? (int32_t)clamp(value_at(&o->classes, tensors, item, 0) + 0.5f, 0, MAX_COUNT)
                : candidate.index % o->scores.channels;
        c->count += is_finite_box(c->boxes[c->count]);
    }
}

edgecnn_status edgecnn_suppress(const candidates *c, const edgecnn_detect_options *options,
                                const placement *at, edgecnn_detection *detections, int32_t *items,
                                size_t capacity, size_t *found) {
    edgecnn_status status = EDGECNN_OK;
    if (options)
        status = edgecnn_nms(c->boxes, c->scores, options->class_agnostic ? NULL : c->classes,
                             c->count, options->iou_threshold, -INFINITY, c->kept, capacity, found,
                             c->spare, c->spare_size);
    else
        *found = MIN(c->count, capacity);
    for (size_t i = 0; i < *found; i++) {
        const size_t k = options ? (size_t)c->kept[i] : i;
        detections[i] =
            (edgecnn_detection){box_in_frame(c->boxes[k], at), c->classes[k], c->scores[k]};
        if (items)
            items[i] = c->items[k];
    }
    return status;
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
    const size_t needed = plan(&job, objects, items, NULL);
    if (!needed || scratch_size < needed)
        return EDGECNN_SMALL_SCRATCH;

    plan(&job, objects, items, scratch);
    choose_candidates(&job, objects, tensors, options->score_threshold);
    read_candidates(&job, input, objects, tensors);
    return edgecnn_suppress(&job.found, objects->flags & EDGECNN_NO_NMS ? NULL : options, &at,
                            detections, items, capacity, found);
}
