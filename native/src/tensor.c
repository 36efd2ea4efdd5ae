#include "tensor.h"

/* False unless a straight line gives each stored value, as it nearly always does. Ramps end in
 * int8, so for uint8 they give 128 less. */
static bool fit_ramp(const edgecnn_input *input, int32_t channel, const int32_t *stored, ramp *r) {
    const int32_t shift = input->type == EDGECNN_UINT8 ? 128 : 0;
    const float slope = input->pixel_scale / input->std[channel] / (shift ? 1 : input->scale);
    if (!(slope > -3 && slope < 3)) /* which keeps the sums within 32 bits */
        return false;
    const int32_t step = 1 << RAMP_BITS;
    int32_t lowest = -1024 * step, highest = 1024 * step;
    r->gain = (int32_t)(slope * (float)step);
    for (int32_t level = 0; level < LEVELS; level++) {
        const int32_t value = stored[level] - shift, least = value * step - level * r->gain;
        lowest = value > -128 ? MAX(lowest, least) : lowest;
        highest = value < 127 ? MIN(highest, least + step - 1) : highest;
    }
    r->offset = lowest;
    return lowest <= highest;
}

void edgecnn_tabulate_levels(writer *w) {
    w->on_ramps = w->input->type != EDGECNN_FLOAT32 && w->kind != FLOATING;
    for (int32_t c = 0; c < w->channels; c++) {
        for (int32_t level = 0; level < LEVELS; level++)
            w->stored[c][level] = level;
        w->kernels->normalise(w->input, c, PILLOW, w->stored[c], LEVELS, w->stored[c]);
        w->on_ramps = w->on_ramps && fit_ramp(w->input, c, w->stored[c], &w->ramps[c]);
    }
}

/* Where one channel's values go: the element at (x, y) is `first + (y * width + x) * step`. */
typedef struct {
    uint8_t *first;
    size_t step, size; /* in bytes */
} plane;

static plane plane_of(const writer *w, int32_t channel) {
    const size_t size = element_size(w->input->type), c = (size_t)channel;
    const size_t pixels = (size_t)w->input->width * (size_t)w->input->height;
    if (w->input->layout == EDGECNN_NHWC)
        return (plane){(uint8_t *)w->tensor + c * size, (size_t)w->channels * size, size};
    return (plane){(uint8_t *)w->tensor + c * pixels * size, size, size};
}

SPECIALISED void put_as(uint8_t *to, size_t step, size_t size, const int32_t *values,
                        const int32_t *table, int32_t count) {
    UNROLLED
    for (int32_t i = 0; i < count; i++, to += step) {
        const int32_t value = table ? table[values[i]] : values[i];
        if (size == 1)
            *to = (uint8_t)value;
        else
            memcpy(to, &value, sizeof value);
    }
}

/* Stores `values`, or with a table its entries for them. */
SPECIALISED void put(plane to, size_t pixel, const int32_t *values, const int32_t *table,
                     int32_t count) {
    if (!table && to.size == sizeof(float) && to.step == to.size)
        memcpy(to.first + pixel * to.step, values, (size_t)count * sizeof(float));
    else if (to.size == 1)
        put_as(to.first + pixel * to.step, to.step, 1, values, table, count);
    else
        put_as(to.first + pixel * to.step, to.step, sizeof(float), values, table, count);
}

/* Each run of the border is copied from its own start, in doubling pieces. */
void edgecnn_put_padding(const writer *w, size_t pixel, size_t count) {
    const bool interleaved = w->input->layout == EDGECNN_NHWC;
    for (int32_t c = w->channels - 1; c >= 0 && count > 0; c--) {
        const plane to = plane_of(w, c);
        put(to, pixel, &w->input->pad_value, w->stored[c], 1);
        if (interleaved && c > 0)
            continue;
        uint8_t *run = to.first + pixel * to.step;
        for (size_t done = 1, more; done < count; done += more) {
            more = MIN(MIN(done, count - done), 1024);
            memcpy(run + done * to.step, run, more * to.step);
        }
    }
}

void edgecnn_put_levels(const writer *w, size_t pixel, const int32_t *const levels[3],
                        int32_t count) {
    const bool wide = w->kernels->lanes >= 8 && w->input->type == EDGECNN_FLOAT32;
    if (w->on_ramps && w->channels == 3 && w->input->layout == EDGECNN_NHWC) {
        w->kernels->quantise(w->ramps, levels, w->pitch, (int8_t *)w->values);
        if (w->input->type == EDGECNN_UINT8)
            for (int32_t i = 0, words = (3 * count + 3) / 4; i < words; i++)
                w->values[i] ^= ~0x7f7f7f7f;
        memcpy((int8_t *)w->tensor + 3 * pixel, w->values, 3 * (size_t)count);
        return;
    }
    for (int32_t c = 0; c < w->channels; c++) {
        if (w->kind != FLOATING && !wide) { /* looking a level up beats computing its value */
            put(plane_of(w, c), pixel, levels[c], w->stored[c], count);
            continue;
        }
        w->kernels->normalise(w->input, c, w->kind, levels[c], w->pitch, w->values);
        put(plane_of(w, c), pixel, w->values, NULL, count);
    }
}
