/* Exact greedy NMS, written once over the vectors of whichever kernels_*.c includes it.
 *
 * Three ways to decide boxes follow each other, each for as long as it pays.
 * - A sweep keeps the best open box and tests all others against it, with no sorting. That is the
 *   fastest way through a pile of boxes around a few objects.
 * - A round puts the open boxes into a grid, sorts only the best of them, and lets each one that it
 *   keeps strike out its neighbours of any score. In a real scene that removes most boxes before
 *   they are ever sorted.
 * - The last few are sorted, and each kept one is tested against all after it.
 */
#include "grid.h"

#define ALL_LANES ((1u << LANES) - 1)
#define FEW (24 * LANES + SAMPLES)
/* A round sorts the boxes down to this rank among the samples. */
#define PIVOT_RANK 3
/* A sweep pays if it decides one open box in this many. */
#define SWEEP_YIELD 12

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

/* ---- Sorting ---- */

static inline vi keys_of(vf scores) {
    const vi bits = f_bits(scores), negative = i_greater(i_all(0), bits);
    return i_sub(i_xor(i_and(bits, i_all(INT32_MAX)), negative), negative);
}

/* Lists the boxes that pass the score threshold, and gives their number. */
static int32_t open_boxes(nms_job *job) {
    const int32_t least = float_key(job->score_threshold), most = float_key(INFINITY);
    const int32_t total = job->count;
    const float *scores = job->scores;
    int32_t *open = job->open, *keys = job->keys, count = 0, i = 0;
    for (; i + LANES <= total; i += LANES) {
        const vi key = keys_of(f_load(scores + i));
        const vi fails = i_or(i_greater(i_all(least), key), i_greater(key, i_all(most)));
        const unsigned passing = mask_bits(fails) ^ ALL_LANES;
        i_store(keys + count, i_pack(key, passing));
        i_store(open + count, i_pack(i_add(i_all(i), i_lanes()), passing));
        count += count_bits(passing);
    }
    for (; i < total; i++) {
        const int32_t key = float_key(scores[i]);
        keys[count] = key;
        open[count] = i;
        count += key >= least && key <= most;
    }
    return count;
}

/* Minus the number of the LANES keys at `others` that are above each of `mine`. */
static inline vi count_above(const int32_t *others, vi mine) {
    vi total = i_all(0);
    UNROLLED
    for (int j = 0; j < LANES; j++)
        total = i_add(total, i_greater(i_all(others[j]), mine));
    return total;
}

/* Writes `values` by falling key, equals staying in order. Pads `keys` to a whole vector. */
static void sort_values(const nms_job *job, int32_t *keys, const int32_t *values, int32_t count,
                        int32_t *sorted) {
    if (count > MAX(24 * LANES, SAMPLES)) {
        for (int32_t i = 0; i < count; i++)
            job->sort.items[i] = (sort_item){keys[i], values[i]};
        edgecnn_radix_sort(&job->sort, count, sorted);
        return;
    }
    /* A key's place is the number of keys that go before it: no branch depends on the data. */
    i_store(keys + count, i_all(INT32_MIN + 1));
    for (int32_t i = 0; i < count; i += LANES) {
        const vi mine = i_load(keys + i), just_below = i_sub(mine, i_all(1));
        vi rank = i_all(0);
        for (int32_t j = 0; j < i; j += LANES)
            rank = i_sub(rank, count_above(keys + j, just_below));
        UNROLLED
        for (int j = 0; j < LANES; j++) {
            const vi bar = i_add(mine, i_greater(i_lanes(), i_all(j)));
            rank = i_sub(rank, i_greater(i_all(keys[i + j]), bar));
        }
        for (int32_t j = i + LANES; j < count; j += LANES)
            rank = i_sub(rank, count_above(keys + j, mine));

        int32_t ranks[LANES];
        i_store(ranks, rank);
        for (int32_t j = 0; j < MIN(LANES, count - i); j++)
            sorted[ranks[j]] = values[i + j];
    }
}

/* ---- Suppressing ---- */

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

static void finish_few(nms_job *job, int32_t count) {
    block *blocks = (block *)job->blocks;
    const block *end = blocks + (count + LANES - 1) / LANES;
    sort_values(job, job->keys, job->open, count, job->order);
    fill_blocks(job, job->order, count);
    for (int32_t i = 0; i < count; i += LANES) {
        block *b = blocks + i / LANES;
        unsigned ahead = (1u << MIN(LANES, count - i)) - 1;
        while ((ahead &= ~mask_bits(i_equal(i_load(b->area), i_all(SUPPRESSED))))) {
            const uint32_t lane = lowest_bit(ahead);
            ahead &= ahead - 1;
            job->kept[job->found++] = job->order[(uint32_t)i + lane];
            if (job->found == job->capacity)
                return;
            const suppressor s = suppressor_at(job, b, lane);
            if (job->classes)
                suppress(&s, b, end, true);
            else
                suppress(&s, b, end, false);
        }
    }
}

/* ---- Sweeps ---- */

static int32_t best_open_box(const nms_job *job, int32_t count) {
    int32_t *keys = job->keys, lanes[LANES], highest = INT32_MIN, i;
    vi most = i_all(INT32_MIN);
    for (i = 0; i + LANES <= count; i += LANES)
        most = i_max(most, i_load(keys + i));
    for (; i < count; i++)
        highest = MAX(keys[i], highest);
    i_store(lanes, most);
    for (int j = 0; j < LANES; j++)
        highest = MAX(lanes[j], highest);
    i_store(keys + count, i_all(INT32_MIN));
    for (i = 0;; i += LANES) {
        const unsigned here = mask_bits(i_equal(i_load(keys + i), i_all(highest)));
        if (here)
            return job->open[(uint32_t)i + lowest_bit(here)];
    }
}

/* Copies the listed boxes that `best` leaves open to the front, with their keys, and counts them.
 */
static int32_t sweep(const nms_job *job, int32_t best, int32_t *open, int32_t *keys,
                     int32_t count) {
    const edgecnn_box *boxes = job->boxes;
    const int32_t *classes = job->classes;
    const vf threshold = f_all(job->iou_threshold);
    const vi label = i_all(classes ? classes[best] : 0);
    vf mine[5], theirs[5];
    int32_t left = 0;
    i_store(open + count, i_all(best));
    load_boxes(boxes, open + count, mine);
    mine[4] = f_from_bits(proper_areas(mine));
    for (int32_t i = 0; i < count; i += LANES) {
        const vi index = i_load(open + i), key = i_load(keys + i);
        load_boxes(boxes, open + i, theirs);
        theirs[4] = f_from_bits(proper_areas(theirs));
        vi hit = iou_above(mine, theirs, threshold);
        if (classes)
            hit = i_and(hit, i_equal(load_labels(classes, open + i), label));
        const unsigned staying = mask_bits(i_or(hit, i_equal(index, i_all(best)))) ^ ALL_LANES;
        i_store(open + left, i_pack(index, staying));
        i_store(keys + left, i_pack(key, staying));
        left += count_bits(staying);
    }
    return left;
}

static bool is_worth_a_sweep(const nms_job *job, int32_t best, int32_t count) {
    int32_t open[SAMPLES + LANES], keys[SAMPLES] = {0};
    for (int32_t i = 0; i < SAMPLES; i++)
        open[i] = job->open[sample_at(i, count)];
    return (SAMPLES - sweep(job, best, open, keys, SAMPLES)) * SWEEP_YIELD >= SAMPLES;
}

/* Gives the number of boxes still open. */
static int32_t run_sweeps(nms_job *job, int32_t count) {
    while (count > SAMPLES) {
        const int32_t best = best_open_box(job, count), before = count;
        if (count > FEW && !is_worth_a_sweep(job, best, count))
            break;
        job->kept[job->found++] = best;
        if (job->found == job->capacity)
            return 0;
        count = sweep(job, best, job->open, job->keys, count);
        if ((before - count) * SWEEP_YIELD < before)
            break;
    }
    return count;
}

/* ---- Rounds over a grid ---- */

static inline vi cells_along(const grid_axis *axis, vf low, vf high) {
    const vf centre = f_add(f_mul(f_all(0.5f), low), f_mul(f_all(0.5f), high));
    const vf cell = f_mul(f_sub(centre, f_all(axis->origin)), f_all(axis->density));
    return f_truncate(f_min(f_max(cell, f_all(0)), f_all(axis->last)));
}

static inline float largest_lane(vf v) {
    float lanes[LANES], largest = 0;
    f_store(lanes, v);
    for (int j = 0; j < LANES; j++)
        largest = MAX(lanes[j], largest);
    return largest;
}

/* Writes each open box's cell to job->slots, and completes the grid. */
static void find_cells(const nms_job *job, grid *result, int32_t count) {
    const grid g = *result;
    const edgecnn_box *boxes = job->boxes;
    const int32_t *classes = job->classes;
    int32_t *open = job->open, *cells = job->slots;
    vf widest = f_all(0), tallest = f_all(0);
    i_store(open + count, i_all(open[0]));
    for (int32_t i = 0; i < count; i += LANES) {
        vf v[4];
        load_boxes(boxes, open + i, v);
        widest = f_max(f_sub(v[2], v[0]), widest);
        tallest = f_max(f_sub(v[3], v[1]), tallest);
        vi row = cells_along(&g.y, v[1], v[3]);
        if (g.layers > 1) {
            const vi layer = i_and(load_labels(classes, open + i), i_all(g.layers - 1));
            row = i_add(row, i_mul(layer, i_all(g.rows)));
        }
        i_store(cells + i, i_add(i_mul(row, i_all(g.columns)), cells_along(&g.x, v[0], v[2])));
    }
    result->x.largest = largest_lane(widest);
    result->y.largest = largest_lane(tallest);
}

/* A counting sort by cell. Afterwards cell c has the slots cell_starts[c] to cell_starts[c + 1]. */
static void fill_grid(const nms_job *job, grid *g, int32_t count) {
    const int32_t cells = g->layers * g->rows * g->columns;
    const int32_t *open = job->open;
    int32_t *starts = job->cell_starts, *slots = job->slots, *order = job->order;
    find_cells(job, g, count);
    memset(starts, 0, (size_t)(cells + 2) * sizeof *starts);
    UNROLLED
    for (int32_t i = 0; i < count; i++)
        starts[slots[i] + 2]++;
    for (int32_t c = 2, total = 0; c < cells + 2; c++)
        starts[c] = total += starts[c];
    UNROLLED
    for (int32_t i = 0; i < count; i++) {
        const int32_t slot = starts[slots[i] + 1]++;
        slots[i] = slot;
        order[slot] = open[i];
    }
    fill_blocks(job, order, count);
}

static inline void suppress_around(const nms_job *job, const grid *g, float reach, uint32_t slot) {
    block *blocks = (block *)job->blocks;
    const block *b = blocks + slot / LANES;
    const uint32_t lane = slot % LANES;
    if (b->area[lane] == float_key(INFINITY) || b->x2[lane] < b->x1[lane])
        return;
    /* Near underflow a computed IoU can be far from the true one, and only touching is certain. */
    if (b->area[lane] < float_key(0x1p-60f))
        reach = INFINITY;
    int32_t columns[2], rows[2];
    cell_range(&g->x, b->x1[lane], b->x2[lane], reach, columns);
    cell_range(&g->y, b->y1[lane], b->y2[lane], reach, rows);

    const suppressor s = suppressor_at(job, b, lane);
    const int32_t layer = job->classes ? b->label[lane] & (g->layers - 1) : 0;
    const int32_t *starts = job->cell_starts + (layer * g->rows + rows[0]) * g->columns;
    for (int32_t row = rows[0]; row <= rows[1]; row++, starts += g->columns) {
        block *first = blocks + (uint32_t)starts[columns[0]] / LANES;
        const block *end = blocks + ((uint32_t)starts[columns[1] + 1] + LANES - 1) / LANES;
        if (job->classes)
            suppress(&s, first, end, true);
        else
            suppress(&s, first, end, false);
    }
}

static int32_t choose_pivot(const nms_job *job, int32_t count) {
    int32_t keys[SAMPLES + LANES], sorted[SAMPLES];
    for (int32_t i = 0; i < SAMPLES; i++)
        keys[i] = job->keys[sample_at(i, count)];
    sort_values(job, keys, keys, SAMPLES, sorted);
    return sorted[PIVOT_RANK];
}

/* Lists the slots of the open boxes whose key is at least `pivot`, best first. */
static int32_t sort_best(const nms_job *job, int32_t count, int32_t pivot, int32_t *sorted) {
    /* The radix sort's spare buffer is free until the items have been copied from it. */
    int32_t *keys = (int32_t *)job->sort.spare, *slots = keys + count + LANES, chosen = 0;
    const int32_t *all_keys = job->keys, *all_slots = job->slots;
    i_store(job->keys + count, i_all(INT32_MIN));
    for (int32_t i = 0; i < count; i += LANES) {
        const vi key = i_load(all_keys + i);
        const unsigned best = mask_bits(i_greater(key, i_all(pivot - 1)));
        i_store(keys + chosen, i_pack(key, best));
        i_store(slots + chosen, i_pack(i_load(all_slots + i), best));
        chosen += count_bits(best);
    }
    sort_values(job, keys, slots, chosen, sorted);
    return chosen;
}

/* Decides every box whose key is at least `pivot`, and gives the number still open. */
static int32_t run_round(nms_job *job, int32_t count, int32_t pivot) {
    block *blocks = (block *)job->blocks;
    grid g = edgecnn_plan_grid(job, count);
    fill_grid(job, &g, count);

    int32_t *best = job->best;
    const int32_t chosen = sort_best(job, count, pivot, best);
    const float reach = reach_in_sides(job->iou_threshold);
    for (int32_t i = 0; i < chosen; i++) {
        const uint32_t slot = (uint32_t)best[i];
        int32_t *area = &blocks[slot / LANES].area[slot % LANES];
        if (*area == SUPPRESSED)
            continue;
        job->kept[job->found++] = job->order[slot];
        if (job->found == job->capacity)
            return 0;
        suppress_around(job, &g, reach, slot);
        *area = SUPPRESSED;
    }
    if (chosen == count)
        return 0;

    int32_t *open = job->open, *keys = job->keys, left = 0;
    const int32_t *slots = job->slots;
    UNROLLED
    for (int32_t i = 0; i < count; i++) {
        const uint32_t slot = (uint32_t)slots[i];
        best[left] = i;
        left += blocks[slot / LANES].area[slot % LANES] != SUPPRESSED;
    }
    for (int32_t i = 0; i < left; i++) {
        open[i] = open[best[i]];
        keys[i] = keys[best[i]];
    }
    return left;
}

static void nms(nms_job *job) {
    int32_t count = run_sweeps(job, open_boxes(job));
    bool thinning = true;
    while (count > FEW) {
        const int32_t pivot = thinning ? choose_pivot(job, count) : float_key(-INFINITY);
        const int32_t left = run_round(job, count, pivot);
        /* Where few boxes overlap, more rounds would only rebuild the grid. */
        thinning = left <= count / 2;
        count = left;
    }
    if (count > 0)
        finish_few(job, count);
}
