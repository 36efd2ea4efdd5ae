/* Filling a model's inputs, and running it. */
#include "runner.h"

#include <math.h>

edgecnn_status edgecnn_unlike_manifest(const edgecnn_model *m) {
    return edgecnn_fail(EDGECNN_BAD_BUNDLE,
                        "'%s' is damaged: its manifest does not describe its model. %s", m->folder,
                        RESTORE);
}

edgecnn_status edgecnn_allocate_tensors(edgecnn_model *m) {
    for (int32_t i = 0; i < tensor_count(m); i++)
        if (!(m->tensors[i].shown.data = edgecnn_keep(m, m->tensors[i].shown.size, 1)))
            return edgecnn_no_memory();
    return EDGECNN_OK;
}

size_t edgecnn_stored_index(const tensor *t, size_t i) {
    if (!t->shown.channels_last)
        return i;
    const size_t pixels = (size_t)(t->shown.shape[1] * t->shown.shape[2]);
    const size_t channels = (size_t)t->shown.shape[3], within = i % (pixels * channels);
    return i - within + within % pixels * channels + within / pixels;
}

float edgecnn_real_value(const tensor *t, const void *data, size_t i) {
    const size_t at = edgecnn_stored_index(t, i);
    return t->scale ? (float)(((const int8_t *)data)[at] - t->zero_point) * t->scale
                    : ((const float *)data)[at];
}

static edgecnn_status bad_frame(void) {
    return edgecnn_fail(EDGECNN_BAD_ARGUMENT,
                        "A frame needs pixels, a format of edgecnn.h, sides from 1 to 65535, and "
                        "a stride of at least one row's bytes.");
}

static edgecnn_status no_model(void) {
    return edgecnn_fail(EDGECNN_BAD_ARGUMENT, "The model is NULL. Check edgecnn_open's status.");
}

/* `frame` is NULL if `yuv` is not. A model with a fixed batch gets the picture in each place. */
static edgecnn_status put(edgecnn_model *m, const edgecnn_frame *frame, const edgecnn_yuv *yuv,
                          const edgecnn_box *box) {
    if (!m || !(frame || yuv))
        return m ? bad_frame() : no_model();
    if (!m->info.width)
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT, "This model takes arrays, and not pictures. Fill "
                                                  "its inputs, and give NULL for the frame.");
    const int32_t format = frame ? frame->format : yuv->format;
    const int32_t width = frame ? frame->width : yuv->width;
    const int32_t height = frame ? frame->height : yuv->height;
    const int32_t bits = format == EDGECNN_GREY16 ? 16 : format == EDGECNN_GREY_FLOAT ? 32 : 8;
    if (bits != m->depth && !(bits == 16 && m->depth == 32))
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT, "This model takes pixels of %d bits, not %d.",
                            (int)m->depth, (int)bits);
    edgecnn_region r = {0, 0, width, height};
    if (box && edgecnn_region_of(*box, width, height, &r))
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT,
                            "The region %g, %g, %g, %g is no part of a frame of %dx%d. Give its "
                            "left, top, right and bottom, in pixels.",
                            (double)box->x1, (double)box->y1, (double)box->x2, (double)box->y2,
                            (int)width, (int)height);
    TRY(edgecnn_need_scratch(m, edgecnn_preprocess_scratch(&m->input, r.width, r.height)));

    const edgecnn_model_tensor *t = &m->tensors->shown;
    const size_t size = t->size / (size_t)t->shape[0];
    if (frame ? edgecnn_preprocess_region(&m->input, frame, &r, t->data, size, m->scratch,
                                          m->scratch_size)
              : edgecnn_preprocess_yuv_region(&m->input, yuv, &r, t->data, size, m->scratch,
                                              m->scratch_size))
        return bad_frame();
    for (size_t at = size; at < t->size; at += size)
        memcpy((char *)t->data + at, t->data, size);
    m->width = width;
    m->height = height;
    m->region = r;
    m->detected = 0;
    return EDGECNN_OK;
}

edgecnn_status edgecnn_put_frame(edgecnn_model *m, const edgecnn_frame *frame) {
    return put(m, frame, NULL, NULL);
}

edgecnn_status edgecnn_model_put_yuv(edgecnn_model *m, const edgecnn_yuv *frame) {
    return put(m, NULL, frame, NULL);
}

edgecnn_status edgecnn_model_put_region(edgecnn_model *m, const edgecnn_frame *frame,
                                        edgecnn_box region) {
    return put(m, frame, NULL, &region);
}

edgecnn_status edgecnn_model_put_yuv_region(edgecnn_model *m, const edgecnn_yuv *frame,
                                            edgecnn_box region) {
    return put(m, NULL, frame, &region);
}

edgecnn_status edgecnn_model_to_frame(const edgecnn_model *m, edgecnn_point *points, size_t count) {
    if (!m)
        return no_model();
    if (edgecnn_to_frame(&m->input, &m->region, points, count))
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT, "`points` is NULL.");
    return EDGECNN_OK;
}

edgecnn_status edgecnn_model_run(edgecnn_model *m, const edgecnn_frame *frame) {
    if (!m)
        return no_model();
    m->detected = 0;
    if (frame)
        TRY(put(m, frame, NULL, NULL));
    TRY(m->started->run(m));
    edgecnn_join_outputs(m);
    return EDGECNN_OK;
}

static const tensor *input_of(const edgecnn_model *m, int32_t index) {
    return m && index >= 0 && index < m->info.inputs ? &m->tensors[index] : NULL;
}

const edgecnn_model_tensor *edgecnn_model_input(const edgecnn_model *m, int32_t index) {
    return input_of(m, index) ? &input_of(m, index)->shown : NULL;
}

edgecnn_status edgecnn_check_real(const tensor *t, const float *values, size_t count) {
    if (!t || !values)
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT, "There is no such tensor, or `values` is NULL.");
    if (!t->scale && !t->pixels && strcmp(t->shown.type, "float32"))
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT, "'%s' holds plain %s. Use its `data`.",
                            t->shown.name, t->shown.type);
    if (count != t->shown.count)
        return edgecnn_fail(EDGECNN_WRONG_SIZE, "'%s' has %zu values, not %zu.", t->shown.name,
                            t->shown.count, count);
    return EDGECNN_OK;
}

edgecnn_status edgecnn_model_write(edgecnn_model *m, int32_t input, const float *values,
                                   size_t count) {
    const tensor *t = input_of(m, input);
    TRY(edgecnn_check_real(t, values, count));
    for (size_t i = 0; i < count; i++) {
        const size_t at = edgecnn_stored_index(t, i);
        if (t->scale) {
            const float steps = rintf(values[i] / t->scale) + (float)t->zero_point;
            ((int8_t *)t->shown.data)[at] = (int8_t)fminf(fmaxf(steps, -128), 127);
        } else if (t->pixels) {
            const size_t c = at % (size_t)t->shown.shape[3];
            const float gain = 255 / (t->white[c] - t->black[c]);
            const float level = rintf((values[i] - t->black[c]) * gain);
            ((uint8_t *)t->shown.data)[at] = (uint8_t)fminf(fmaxf(level, 0), 255);
        } else
            ((float *)t->shown.data)[at] = values[i];
    }
    return EDGECNN_OK;
}
