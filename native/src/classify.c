#include "best.h"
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

static size_t top_k(const edgecnn_output *output, const void *tensor, edgecnn_prediction *items,
                    size_t capacity) {
    best_few best = {items, 0, capacity};
    for (int32_t index = 0; index < output->classes; index++)
        offer(&best, index, score_at(output, tensor, (size_t)index));
    sort_best(&best);
    return best.count;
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
