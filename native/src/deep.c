/* Resizing frames of 16-bit or float pixels. Such sensors are small, so this is plain C. */
#include "resize.h"

static double weight_of(arithmetic kind, int32_t stored) {
    float real;
    memcpy(&real, &stored, sizeof real);
    return kind == FLOATING ? (double)real : stored;
}

static double pixel_at(const uint8_t *row, size_t x, int32_t format) {
    if (format == EDGECNN_GREY16) {
        uint16_t count;
        memcpy(&count, row + x * sizeof count, sizeof count);
        return count;
    }
    float real;
    memcpy(&real, row + x * sizeof real, sizeof real);
    return isfinite(real) ? (double)real : 0;
}

void edgecnn_resize_deep(const column_taps *taps, const picture *frame, const uint8_t *pixels,
                         const int32_t *row_weights, int32_t count, int32_t *result) {
    for (int32_t x = 0; x < taps->pitch; x++) {
        const int32_t *weights = taps->weights + tap_index(x, taps->count);
        double sum = 0, total = 0;
        for (int32_t row = 0; row < count; row++) {
            const double down = count == 1 ? 1 : weight_of(taps->kind, row_weights[row]);
            const uint8_t *line = pixels + (size_t)row * frame->strides[0];
            for (int32_t tap = 0; tap < taps->count; tap++) {
                if (!weights[tap * MAX_LANES]) /* it may lie beyond the frame */
                    continue;
                const double weight = down * weight_of(taps->kind, weights[tap * MAX_LANES]);
                sum += weight * pixel_at(line, (size_t)(taps->offsets[x] + tap), frame->format);
                total += weight;
            }
        }
        const double mean = total > 0 ? sum / total : 0, most = (double)FLT_MAX;
        const float value = (float)MIN(MAX(mean, -most), most);
        memcpy(result + x, &value, sizeof value);
    }
}
