/* Scores as integer keys, and sorting by them. */
#include "grid.h"

#define ALL_LANES ((1u << LANES) - 1)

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
