/* A detector's output to candidates in the input's pixels, through NMS, to the frame's pixels. */
#include "head.h"
#include "nms.h"
#include "objects.h"

typedef struct {
    const detector_head *head;
    uint64_t tensor_size;
    decoder decoder;
    int32_t *kept;
    void *nms_scratch;
    size_t nms_scratch_size;
} detect_job;

#define MATCH_HEAD(constant, record)                                                               \
    if (head == constant)                                                                          \
        return &record;

static const detector_head *find_head(int32_t head) {
    DETECTOR_HEADS(MATCH_HEAD)
    return NULL;
}

/* Gives the scratch size, or 0 if the output is not a valid detector's. */
static size_t plan(detect_job *job, const edgecnn_output *output, void *scratch) {
    if (!is_output(output) || !is_count(output->boxes) ||
        (output->type == EDGECNN_INT8 && !is_quantisation(output->box_scale, output->zero_point)))
        return 0;
    job->head = find_head(output->head);
    if (!job->head)
        return 0;
    const head_sizes sizes = job->head->measure(output);
    if (!sizes.candidates || sizes.candidates > MAX_COUNT)
        return 0;
    job->tensor_size = sizes.elements * element_size(output->type);

    decoder *d = &job->decoder;
    arena a = arena_in(scratch);
    d->boxes = arena_take(&a, sizes.candidates, sizeof *d->boxes);
    d->scores = arena_take(&a, sizes.candidates, sizeof *d->scores);
    d->classes = arena_take(&a, sizes.candidates, sizeof *d->classes);
    job->kept = d->spare = arena_take(&a, sizes.candidates, sizeof *job->kept);
    job->nms_scratch_size = edgecnn_nms_scratch((size_t)sizes.candidates);
    job->nms_scratch = arena_take(&a, job->nms_scratch_size, 1);
    return arena_size(&a);
}

size_t edgecnn_detect_scratch(const edgecnn_output *output) {
    detect_job job;
    edgecnn_objects objects;
    if (edgecnn_as_objects(output, &objects))
        return edgecnn_objects_scratch(&objects);
    return plan(&job, output, NULL);
}

edgecnn_status edgecnn_detect(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                              const edgecnn_output *output, const void *tensor, size_t tensor_size,
                              const edgecnn_detect_options *options, edgecnn_detection *detections,
                              size_t capacity, size_t *found, void *scratch, size_t scratch_size) {
    detect_job job;
    placement at;
    edgecnn_objects objects;
    if (edgecnn_as_objects(output, &objects)) {
        const edgecnn_tensor only = {tensor, tensor_size};
        return edgecnn_find_objects(input, frame_width, frame_height, &objects, &only, 1, options,
                                    detections, NULL, capacity, found, scratch, scratch_size);
    }
    if (!found)
        return EDGECNN_BAD_ARGUMENT;
    *found = 0;
    const size_t needed = plan(&job, output, NULL);
    if (!needed || !edgecnn_place(input, frame_width, frame_height, &at) || !tensor || !options ||
        !is_thresholds(options->iou_threshold, options->score_threshold) ||
        (capacity && !detections) || !scratch)
        return EDGECNN_BAD_ARGUMENT;
    if (tensor_size != job.tensor_size)
        return EDGECNN_WRONG_SIZE;
    if (scratch_size < needed)
        return EDGECNN_SMALL_SCRATCH;

    plan(&job, output, scratch);
    decoder *d = &job.decoder;
    d->input = input;
    d->output = output;
    d->tensor = tensor;
    d->threshold = options->score_threshold;
    d->count = 0;
    job.head->decode(d);

    const edgecnn_status status =
        edgecnn_nms(d->boxes, d->scores, options->class_agnostic ? NULL : d->classes, d->count,
                    options->iou_threshold, -INFINITY, job.kept, capacity, found, job.nms_scratch,
                    job.nms_scratch_size);
    for (size_t i = 0; i < *found; i++) {
        detections[i].box = box_in_frame(d->boxes[job.kept[i]], &at);
        detections[i].index = d->classes[job.kept[i]];
        detections[i].score = d->scores[job.kept[i]];
    }
    return status;
}
