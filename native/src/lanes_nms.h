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
#include "lanes_sort.h"
#include "lanes_blocks.h"
#include "lanes_rounds.h"

#define FEW (24 * LANES + SAMPLES)
/* A sweep pays if it decides one open box in this many. */
#define SWEEP_YIELD 12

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
