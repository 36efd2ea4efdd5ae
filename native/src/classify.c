#include "output.h"

/* e^x for x <= 0, to about one unit in the last place. libm's differs from board to board. */
static float exponential(float x) {
    if (!(x > -87))
        return 0;
    const int32_t halvings = (int32_t)(0.5f - x * 1.44269504f);
    /* ln 2 comes in two parts, the first so short that its product is exact. */
    const float r = (x + (float)halvings * 0.693359375f) - (float)halvings * 2.12194440e-4f;
    const float high = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f + r * (1 / 5040.0f)));
    const float series = 1 + (r + r * r * (0.5f + r * (1 / 6.0f + r * high)));
    const int32_t bits = (127 - halvings) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return series * power;
}

/* Equal infinities share the probability, where their difference would be NaN. */
static float odds(float logit, float highest) {
    return logit == highest ? 1 : exponential(logit - highest);
}

static bool is_worse(edgecnn_prediction a, edgecnn_prediction b) {
    return a.score < b.score || (a.score == b.score && a.index > b.index);
}

/* Puts `item` at `hole` or below, in a heap that has its worst on top. */
static void sink(edgecnn_prediction *heap, size_t count, size_t hole, edgecnn_prediction item) {
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = item;
}

static size_t top_k(const edgecnn_output *output, const void *tensor, edgecnn_prediction *best,
                    size_t capacity) {
    size_t count = 0;
    int32_t index = 0;
    for (; index < output->classes && count < capacity; index++) {
        const float score = score_at(output, tensor, (size_t)index);
        if (!isnan(score))
            best[count++] = (edgecnn_prediction){index, score};
    }
    for (size_t i = count / 2; i-- > 0;)
        sink(best, count, i, best[i]);
    for (; index < output->classes; index++) {
        const float score = score_at(output, tensor, (size_t)index);
        if (score > best[0].score)
            sink(best, count, 0, (edgecnn_prediction){index, score});
    }
    for (size_t left = count; left-- > 1;) {
        const edgecnn_prediction last = best[left];
        best[left] = best[0];
        sink(best, left, 0, last);
    }
    return count;
}

edgecnn_status edgecnn_classify(const edgecnn_output *output, const void *tensor,
                                size_t tensor_size, edgecnn_prediction *predictions,
                                size_t capacity, size_t *found) {
    if (!found)
        return EDGECNN_BAD_ARGUMENT;
    *found = 0;
    if (!is_output(output) || (output->head != EDGECNN_SCORES && output->head != EDGECNN_LOGITS) ||
        !tensor || (capacity && !predictions))
        return EDGECNN_BAD_ARGUMENT;
    if (tensor_size != (size_t)output->classes * element_size(output->type))
        return EDGECNN_WRONG_SIZE;
    if (capacity)
        *found = top_k(output, tensor, predictions, capacity);

    if (*found && output->head == EDGECNN_LOGITS) {
        const float highest = predictions[0].score;
        double total = 0;
        for (size_t i = 0; i < (size_t)output->classes; i++)
            total += (double)odds(score_at(output, tensor, i), highest);
        for (size_t i = 0; i < *found; i++)
            predictions[i].score = odds(predictions[i].score, highest) / (float)total;
    }
    return EDGECNN_OK;
}
