/* A grid over the boxes' centres, which narrows down what a kept box must be tested against.
 *
 * Cells are numbered by class layer, then row, then column, so a run of columns is one run of
 * memory. Centres beyond the grid fall into its edge cells. Its shape affects only speed.
 */
#ifndef EDGECNN_GRID_H
#define EDGECNN_GRID_H

#include "nms.h"

#define SAMPLES 32

typedef struct {
    float origin, density; /* cell = (centre - origin) * density */
    float last;            /* cell */
    float largest;         /* of the boxes' sides */
} grid_axis;

typedef struct {
    grid_axis x, y;
    int32_t layers, rows, columns; /* a class lies in layer `class & (layers - 1)` */
} grid;

/* Where sample `i` is among `count`. The jitter keeps clear of any period in the boxes' order. */
static inline int32_t sample_at(int32_t i, int32_t count) {
    const uint32_t jitter = ((uint32_t)(i + 1) * 2654435761u) >> 24;
    return (int32_t)((uint64_t)((uint32_t)i * 256 + jitter) * (uint32_t)count / (SAMPLES * 256));
}

/* Shapes a grid for the first `count` open boxes from a sample of them, but for `largest`. */
grid edgecnn_plan_grid(const nms_job *job, int32_t count);

/* How far, in its own sides, a box's centre can be from that of one whose IoU with it is above
 * `threshold`. That IoU is at most the IoU along one axis, and the farthest case there is a box
 * 1 / threshold times as long that shares an edge. The margin covers the rounding of the IoU. */
static inline float reach_in_sides(float threshold) {
    return threshold >= 0x1p-20f ? 0.5f * (1.001f / threshold - 1) : INFINITY;
}

/* The first and last cell that may hold the centre of a box which low..high suppresses. */
static inline void cell_range(const grid_axis *axis, float low, float high, float reach,
                              int32_t range[2]) {
    const float centre = 0.5f * low + 0.5f * high, side = high - low;
    const float touching = 0.5005f * side + 0.5005f * axis->largest;
    const float rounding = 0x1p-21f * MAX(centre, -centre) + 0x1p-100f;
    const float radius = MIN(reach * side, touching) + rounding;
    range[0] = (int32_t)clamp((centre - radius - axis->origin) * axis->density, 0, axis->last);
    range[1] = (int32_t)clamp((centre + radius - axis->origin) * axis->density, 0, axis->last);
}

#endif
