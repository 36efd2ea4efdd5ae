#include "resize.h"

arithmetic edgecnn_arithmetic(int32_t interpolation) {
    if (interpolation == EDGECNN_BILINEAR || interpolation == EDGECNN_BICUBIC ||
        interpolation == EDGECNN_AREA)
        return PILLOW;
    return interpolation == EDGECNN_DARKNET ? FLOATING : OPENCV;
}

static double shrinkage(span along) { return (double)along.source / along.scaled; }

/* Half the filter's width in source pixels. It widens when shrinking, which is what antialiases. */
static double support(int32_t interpolation, span along) {
    if (interpolation == EDGECNN_AREA)
        return (shrinkage(along) + 1) / 2;
    return (interpolation == EDGECNN_BICUBIC ? 2 : 1) * MAX(shrinkage(along), 1);
}

int32_t edgecnn_max_taps(int32_t interpolation, span along) {
    if (edgecnn_arithmetic(interpolation) != PILLOW)
        return 2;
    const int32_t taps = (int32_t)(2 * support(interpolation, along) + 1e-6) + 1;
    return (MIN(taps, along.source) + 1) / 2 * 2;
}

/* The weight of a source pixel whose centre is `distance` from that of the new one. */
static double filter(int32_t interpolation, double distance, double scale) {
    if (interpolation == EDGECNN_AREA)
        return MAX(MIN(distance + 0.5, scale / 2) - MAX(distance - 0.5, -scale / 2), 0);
    const double x = MAX(distance, -distance) * (1 / MAX(scale, 1));
    if (interpolation == EDGECNN_BILINEAR)
        return x < 1 ? 1 - x : 0;
    /* Keys's cubic with a = -0.5. */
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static int32_t pillow_taps(const sampler *s, int32_t *first, int32_t *weights, int32_t step) {
    const double scale = shrinkage(s->along);
    const double centre = (s->next + 0.5) * scale, half = support(s->interpolation, s->along);
    int32_t low = MAX((int32_t)(centre - half + 0.5), 0);
    int32_t high = MIN((int32_t)(centre + half + 0.5), s->along.source);
    if (s->interpolation == EDGECNN_AREA) { /* leave out pixels that only touch the area */
        low += low + 1 < high && filter(EDGECNN_AREA, low - centre + 0.5, scale) == 0;
        high -= low + 1 < high && filter(EDGECNN_AREA, high - centre - 0.5, scale) == 0;
    }
    double total = 0;
    for (int32_t i = low; i < high; i++)
        total += filter(s->interpolation, i - centre + 0.5, scale);
    for (int32_t i = low; i < high; i++) {
        const double weight = filter(s->interpolation, i - centre + 0.5, scale) / total;
        weights[(i - low) * step] =
            (int32_t)(weight * (1 << PILLOW_BITS) + (weight < 0 ? -0.5 : 0.5));
    }
    *first = low;
    return high - low;
}

static int32_t opencv_weight(float fraction) {
    const float scaled = fraction * (1 << OPENCV_BITS), rest = scaled - (float)(int32_t)scaled;
    const int32_t whole = (int32_t)scaled;
    return whole + (rest > 0.5f || (rest == 0.5f && whole % 2));
}

static int32_t opencv_taps(const sampler *s, int32_t *first, int32_t *weights, int32_t step) {
    const double scale = 1 / ((double)s->along.scaled / s->along.source);
    const float position = (float)((s->next + 0.5) * scale - 0.5);
    const int32_t low = position < 0 ? -1 : (int32_t)position, last = s->along.source - 1;
    const bool outside = low < 0 || low >= last;
    /* Past an edge OpenCV takes the edge column once, but blends the edge row with itself. */
    const float fraction = outside && !s->vertical ? 0 : position - (float)low;
    weights[0] = opencv_weight(1 - fraction);
    weights[step] = opencv_weight(fraction);
    *first = MIN(MAX(low, 0), last);
    return outside || weights[step] == 0 ? 1 : 2;
}

static int32_t darknet_taps(const sampler *s, int32_t *first, int32_t *weights, int32_t step) {
    const int32_t last = s->along.source - 1, steps = s->along.scaled - 1;
    const float position =
        s->next == steps ? (float)last : (float)s->next * ((float)last / (float)steps);
    *first = MIN((int32_t)position, last);
    const float fraction = *first == last ? 0 : position - (float)*first, rest = 1 - fraction;
    memcpy(weights, &rest, sizeof rest);
    memcpy(weights + step, &fraction, sizeof fraction);
    return fraction == 0 ? 1 : 2;
}

/* Pillow finds each position by adding to the one before, and its roundings show. */
static int32_t nearest_tap(sampler *s, int32_t *first, int32_t *weights, int32_t step) {
    *first = MIN((int32_t)s->position, s->along.source - 1);
    s->position += shrinkage(s->along);
    weights[0] = 1 << OPENCV_BITS;
    weights[step] = 0;
    return 1;
}

sampler edgecnn_sampler(int32_t interpolation, span along, bool vertical) {
    const double scale = shrinkage(along);
    sampler s = {interpolation, along, vertical, along.start - along.offset, scale / 2};
    if (interpolation == EDGECNN_NEAREST)
        for (int32_t i = 0; i < s.next; i++)
            s.position += scale;
    return s;
}

int32_t edgecnn_next_taps(sampler *s, int32_t *first, int32_t *weights, int32_t step) {
    const int32_t count =
        s->interpolation == EDGECNN_NEAREST         ? nearest_tap(s, first, weights, step)
        : s->interpolation == EDGECNN_OPENCV_LINEAR ? opencv_taps(s, first, weights, step)
        : s->interpolation == EDGECNN_DARKNET       ? darknet_taps(s, first, weights, step)
                                                    : pillow_taps(s, first, weights, step);
    s->next++;
    return count;
}
