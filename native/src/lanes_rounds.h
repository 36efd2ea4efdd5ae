/* Rounds over a grid. */

/* A round sorts the boxes down to this rank among the samples. */
#define PIVOT_RANK 3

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
