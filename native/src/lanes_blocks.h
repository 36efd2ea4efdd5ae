/* Boxes transposed for vectors, and one kept box tested against a run of them. */

/* A box that can overlap nothing gets an infinite area, which makes its every IoU 0 or NaN.
 * Suppressing a box sets all bits of its area. */
typedef struct {
    float x1[LANES], y1[LANES], x2[LANES], y2[LANES];
    int32_t area[LANES], label[LANES];
} block;

#define SUPPRESSED (-1)

typedef struct {
    vf x1, y1, x2, y2, area, threshold;
    vi label;
} suppressor;

static inline vi load_labels(const int32_t *classes, const int32_t *indices) {
    int32_t labels[LANES];
    UNROLLED
    for (int j = 0; j < LANES; j++)
        labels[j] = classes[indices[j]];
    return i_load(labels);
}

static inline vi proper_areas(const vf v[4]) {
    const vi area = f_bits(box_areas(v)), infinite = f_bits(f_all(INFINITY));
    return i_select(i_and(i_greater(area, i_all(0)), i_greater(infinite, area)), area, infinite);
}

/* Copies the listed boxes into job->blocks. Pads `indices` to a whole vector. */
static void fill_blocks(const nms_job *job, int32_t *indices, int32_t count) {
    const edgecnn_box *boxes = job->boxes;
    const int32_t *classes = job->classes;
    block *b = (block *)job->blocks;
    i_store(indices + count, i_all(indices[0]));
    for (int32_t i = 0; i < count; i += LANES, b++) {
        vf v[4];
        load_boxes(boxes, indices + i, v);
        f_store(b->x1, v[0]);
        f_store(b->y1, v[1]);
        f_store(b->x2, v[2]);
        f_store(b->y2, v[3]);
        i_store(b->area, proper_areas(v));
        if (classes)
            i_store(b->label, load_labels(classes, indices + i));
    }
}

static inline suppressor suppressor_at(const nms_job *job, const block *b, uint32_t lane) {
    suppressor s;
    s.x1 = f_all(b->x1[lane]);
    s.y1 = f_all(b->y1[lane]);
    s.x2 = f_all(b->x2[lane]);
    s.y2 = f_all(b->y2[lane]);
    s.area = f_from_bits(i_all(b->area[lane]));
    s.threshold = f_all(job->iou_threshold);
    s.label = i_all(job->classes ? b->label[lane] : 0);
    return s;
}

/* Testing more boxes than needed does no harm: those that score higher are already decided. */
SPECIALISED void suppress(const suppressor *s, block *b, const block *end, bool by_class) {
    for (; b < end; b++) {
        const vi area = i_load(b->area);
        const vf mine[5] = {s->x1, s->y1, s->x2, s->y2, s->area};
        const vf theirs[5] = {f_load(b->x1), f_load(b->y1), f_load(b->x2), f_load(b->y2),
                              f_from_bits(area)};
        vi hit = iou_above(mine, theirs, s->threshold);
        if (by_class)
            hit = i_and(hit, i_equal(i_load(b->label), s->label));
        i_store(b->area, i_or(area, hit));
    }
}
