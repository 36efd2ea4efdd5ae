#include "nms.h"

static inline uint32_t digit(int32_t key, int place) {
    return (((uint32_t)key ^ 0x7fffffffu) >> (8 * place)) & 255;
}

void edgecnn_radix_sort(const sort_memory *memory, int32_t count, int32_t *values) {
    sort_item *from = memory->items, *to = memory->spare;
    uint32_t (*counts)[256] = memory->counts;

    memset(counts, 0, 4 * sizeof *counts);
    for (int32_t i = 0; i < count; i++) {
        const int32_t key = from[i].key;
        counts[0][digit(key, 0)]++;
        counts[1][digit(key, 1)]++;
        counts[2][digit(key, 2)]++;
        counts[3][digit(key, 3)]++;
    }
    for (int place = 0; place < 4; place++) {
        uint32_t *next = counts[place], total = 0;
        if (next[digit(from[0].key, place)] == (uint32_t)count)
            continue;
        for (int d = 0; d < 256; d++) {
            const uint32_t here = next[d];
            next[d] = total;
            total += here;
        }
        for (int32_t i = 0; i < count; i++) {
            const sort_item item = from[i];
            to[next[digit(item.key, place)]++] = item;
        }
        sort_item *sorted = to;
        to = from;
        from = sorted;
    }
    for (int32_t i = 0; i < count; i++)
        values[i] = from[i].value;
}
