/* From a model's outputs to its answers, through the functions of edgecnn.h. */
#include "runner.h"

static const edgecnn_detect_options usual_options = {0.5, 0.25f, 0};

static edgecnn_status explained(edgecnn_status status, const char *function) {
    if (!status)
        return EDGECNN_OK;
    return edgecnn_fail(status, "%s failed. %s", function, edgecnn_status_text(status));
}

static edgecnn_status run_as(edgecnn_model *m, int32_t task, const edgecnn_frame *frame) {
    static const char *const calls[] = {"run", "classify", "detect", "segment", "embed"};
    if (m && m->info.task != task)
        return edgecnn_fail(EDGECNN_WRONG_HEAD, "This model does not %s. Call edgecnn_model_%s.",
                            calls[task], calls[m->info.task]);
    return edgecnn_model_run(m, frame);
}

/* edgecnn_classify and edgecnn_detect read it in the source model's order. */
static const void *first_output(const edgecnn_model *m) {
    const tensor *t = &m->tensors[m->info.inputs];
    const size_t size = t->type->size;
    if (!m->turned)
        return t->shown.data;
    for (size_t i = 0; i < m->results->size / size; i++)
        memcpy((char *)m->turned + i * size,
               (const char *)t->shown.data + edgecnn_stored_index(t, i) * size, size);
    return m->turned;
}

edgecnn_status edgecnn_model_classify(edgecnn_model *m, const edgecnn_frame *frame,
                                      edgecnn_prediction *predictions, size_t capacity,
                                      size_t *found) {
    if (found)
        *found = 0;
    TRY(run_as(m, EDGECNN_CLASSIFIES, frame));
    return explained(edgecnn_classify(&m->output, first_output(m), m->results->size, predictions,
                                      capacity, found),
                     __func__);
}

edgecnn_status edgecnn_model_detect(edgecnn_model *m, const edgecnn_frame *frame,
                                    const edgecnn_detect_options *options,
                                    edgecnn_detection *detections, size_t capacity, size_t *found) {
    if (found)
        *found = 0;
    TRY(run_as(m, EDGECNN_DETECTS, frame));
    options = options ? options : &usual_options;
    if (m->output.head)
        return explained(edgecnn_detect(&m->input, m->width, m->height, &m->output, first_output(m),
                                        m->results->size, options, detections, capacity, found,
                                        m->scratch, m->scratch_size),
                         __func__);
    TRY(explained(edgecnn_find_objects(&m->input, m->width, m->height, &m->objects, m->results,
                                       (size_t)m->stored_outputs, options, detections, m->items,
                                       capacity, found, m->scratch, m->scratch_size),
                  __func__));
    m->detected = *found;
    return EDGECNN_OK;
}

static edgecnn_status check_detection(const edgecnn_model *m, size_t detection, bool has,
                                      const char *what) {
    if (m && !has)
        return edgecnn_fail(EDGECNN_WRONG_HEAD, "This model gives no %s.", what);
    if (!m || detection >= m->detected)
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT,
                            "The last call of edgecnn_model_detect gave no detection %zu.",
                            detection);
    return EDGECNN_OK;
}

edgecnn_status edgecnn_model_mask(edgecnn_model *m, size_t detection, uint8_t value, uint8_t *mask,
                                  size_t mask_size) {
    TRY(check_detection(m, detection, m && m->info.has_masks, "masks"));
    return explained(edgecnn_mask(&m->input, m->width, m->height, &m->objects, m->results,
                                  (size_t)m->stored_outputs, m->items[detection], value, mask,
                                  mask_size, m->scratch, m->scratch_size),
                     __func__);
}

edgecnn_status edgecnn_model_keypoints(edgecnn_model *m, size_t detection,
                                       edgecnn_keypoint *keypoints, size_t capacity) {
    TRY(check_detection(m, detection, m && m->info.keypoints, "keypoints"));
    return explained(edgecnn_keypoints(&m->input, m->width, m->height, &m->objects, m->results,
                                       (size_t)m->stored_outputs, m->items[detection], keypoints,
                                       capacity),
                     __func__);
}

edgecnn_status edgecnn_model_segment(edgecnn_model *m, const edgecnn_frame *frame,
                                     uint16_t *classes, size_t capacity) {
    TRY(run_as(m, EDGECNN_SEGMENTS, frame));
    return explained(edgecnn_segment(&m->input, m->width, m->height, &m->segmentation, m->results,
                                     (size_t)m->stored_outputs, classes, capacity, m->scratch,
                                     m->scratch_size),
                     __func__);
}

edgecnn_status edgecnn_model_embed(edgecnn_model *m, const edgecnn_frame *frame, float *vector,
                                   size_t capacity) {
    TRY(run_as(m, EDGECNN_EMBEDS, frame));
    return explained(
        edgecnn_embed(&m->embedding, m->results, (size_t)m->stored_outputs, vector, capacity),
        __func__);
}

static int32_t task_of(const edgecnn_model *m) {
    if (m->output.head == EDGECNN_SCORES || m->output.head == EDGECNN_LOGITS)
        return EDGECNN_CLASSIFIES;
    return m->output.head || m->objects.items ? EDGECNN_DETECTS
           : m->segmentation.map.width        ? EDGECNN_SEGMENTS
           : m->embedding.channels            ? EDGECNN_EMBEDS
                                              : EDGECNN_RUNS;
}

/* The decoders check a description against the tensors, so one answer shows that it is sound. */
static edgecnn_status try_answer(edgecnn_model *m) {
    size_t found;
    uint16_t pixel;
    m->width = m->height = 1;
    switch (m->info.task) {
    case EDGECNN_CLASSIFIES:
        return edgecnn_model_classify(m, NULL, NULL, 0, &found);
    case EDGECNN_DETECTS:
        return edgecnn_model_detect(m, NULL, NULL, NULL, 0, &found);
    case EDGECNN_SEGMENTS:
        return edgecnn_model_segment(m, NULL, &pixel, 1);
    case EDGECNN_EMBEDS:
        return edgecnn_model_embed(m, NULL, m->scratch, m->scratch_size / sizeof(float));
    default:
        return edgecnn_model_run(m, NULL);
    }
}

edgecnn_status edgecnn_prepare_answers(edgecnn_model *m) {
    const tensor *outputs = &m->tensors[m->info.inputs];
    const size_t for_objects = edgecnn_objects_scratch(&m->objects);
    m->info.task = task_of(m);
    m->info.has_masks = m->objects.coefficients.channels > 0;
    m->info.keypoints = m->objects.x.channels;
    m->info.vector_size = m->embedding.channels;
    m->results = edgecnn_keep(m, (size_t)m->stored_outputs, sizeof *m->results);
    m->items = edgecnn_keep(m, for_objects ? (size_t)m->objects.candidates : 0, sizeof *m->items);
    const bool turns = m->output.head && outputs->shown.channels_last;
    m->turned = turns ? edgecnn_keep(m, outputs->shown.size, 1) : NULL;
    if (!m->results || !m->items || (turns && !m->turned))
        return edgecnn_no_memory();
    for (int32_t i = 0; i < m->stored_outputs; i++)
        m->results[i] = (edgecnn_tensor){outputs[i].shown.data, outputs[i].shown.size / m->batch};

    const size_t sizes[] = {for_objects, edgecnn_detect_scratch(&m->output),
                            edgecnn_segment_scratch(&m->segmentation),
                            m->embedding.channels ? outputs->shown.count * sizeof(float) : 0,
                            edgecnn_preprocess_scratch(&m->input, 1920, 1080)};
    for (size_t i = 0; i < COUNT(sizes); i++)
        TRY(edgecnn_need_scratch(m, sizes[i]));
    const edgecnn_status status = try_answer(m);
    m->width = m->input.width;
    m->height = m->input.height;
    return !status || status == EDGECNN_RUNTIME_FAILED ? status : edgecnn_unlike_manifest(m);
}
