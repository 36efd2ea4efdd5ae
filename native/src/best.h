/* Keeping the best few of many scores, in a heap that has its worst on top. */
#ifndef EDGECNN_BEST_H
#define EDGECNN_BEST_H

#include "common.h"

typedef struct {
    edgecnn_prediction *items;
    size_t count, capacity; /* which is 1 or more */
} best_few;

static inline bool is_worse(edgecnn_prediction a, edgecnn_prediction b) {
    return a.score < b.score || (a.score == b.score && a.index > b.index);
}

/* Puts `item` at `hole` or below. */
static inline void sink(edgecnn_prediction *heap, size_t count, size_t hole,
                        edgecnn_prediction item) {
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = item;
}

static inline void make_heap(best_few *best) {
    for (size_t i = best->count / 2; i-- > 0;)
        sink(best->items, best->count, i, best->items[i]);
}

/* In the order of rising indices, so that the lower one wins a tie. A NaN is left out. */
static inline void offer(best_few *best, int32_t index, float score) {
    if (best->count == best->capacity) {
        if (score > best->items[0].score)
            sink(best->items, best->count, 0, (edgecnn_prediction){index, score});
    } else if (!isnan(score)) {
        best->items[best->count++] = (edgecnn_prediction){index, score};
        if (best->count == best->capacity)
            make_heap(best);
    }
}

/* Best first. Nothing may be offered afterwards. */
static inline void sort_best(best_few *best) {
    make_heap(best);
    for (size_t left = best->count; left-- > 1;) {
        const edgecnn_prediction last = best->items[left];
        best->items[left] = best->items[0];
        sink(best->items, left, 0, last);
    }
}

#endif
