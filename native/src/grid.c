#include "grid.h"

/* Entering a row costs about as much as testing this many boxes. */
#define ROW_COST 40.0f
#define MAX_CELLS_PER_AXIS 4096

typedef struct {
    float low, high; /* of the centres */
    float sides;     /* their sum */
} spread;

static inline void widen(spread *s, float low, float high) {
    const float centre = 0.5f * low + 0.5f * high;
    s->low = MIN(centre, s->low);
    s->high = MAX(centre, s->high);
    s->sides += high - low;
}

static grid_axis axis_over(spread s, int32_t cells) {
    grid_axis axis;
    axis.origin = clamp(s.low, -FLT_MAX, FLT_MAX);
    axis.density = clamp((float)cells / (s.high - s.low), 0x1p-100f, 0x1p40f);
    axis.last = (float)(cells - 1);
    axis.largest = INFINITY;
    return axis;
}

/* About as many layers as there are common classes, judged by how often two samples agree. */
static int32_t count_layers(const nms_job *job, int32_t count) {
    int32_t agreeing = 1, layers = 1;
    int32_t previous = job->classes[job->open[sample_at(0, count)]];
    for (int32_t i = 1; i < SAMPLES; i++) {
        const int32_t next = job->classes[job->open[sample_at(i, count)]];
        agreeing += next == previous;
        previous = next;
    }
    while (layers * agreeing < SAMPLES && 2 * layers <= count / BOXES_PER_CELL)
        layers *= 2;
    return layers;
}

grid edgecnn_plan_grid(const nms_job *job, int32_t count) {
    spread x = {INFINITY, -INFINITY, 0}, y = x;
    for (int32_t i = 0; i < SAMPLES; i++) {
        const edgecnn_box box = job->boxes[job->open[sample_at(i, count)]];
        const float area = (box.x2 - box.x1) * (box.y2 - box.y1);
        if (area > 0 && area < INFINITY) {
            widen(&x, box.x1, box.x2);
            widen(&y, box.y1, box.y2);
        }
    }

    grid g;
    g.layers = job->classes ? count_layers(job, count) : 1;
    const int32_t boxes = count / g.layers, cells = MAX(boxes / BOXES_PER_CELL, 1);
    /* More rows mean fewer boxes tested in vain but more rows entered. This balances the two. */
    const float tallness = ((y.high - y.low) / y.sides) / ((x.high - x.low) / x.sides);
    const float rows_squared = (float)boxes / ROW_COST * tallness;
    g.rows = 1;
    while ((float)(g.rows * (g.rows + 1)) < rows_squared && g.rows < MIN(cells, MAX_CELLS_PER_AXIS))
        g.rows++;
    g.columns = MIN(cells / g.rows, MAX_CELLS_PER_AXIS);
    g.x = axis_over(x, g.columns);
    g.y = axis_over(y, g.rows);
    return g;
}
