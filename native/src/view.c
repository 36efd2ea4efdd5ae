#include "view.h"

bool edgecnn_is_view(const edgecnn_view *view) {
    return is_count(view->channels) && view->tensor >= 0 && view->start >= 0 &&
           view->item_step >= 0 && view->channel_step >= 0 &&
           (is_real(view) || (view->type >= EDGECNN_UINT8 && view->type <= EDGECNN_INT64));
}

edgecnn_status edgecnn_check_view(const edgecnn_view *view, int32_t items,
                                  const edgecnn_tensor *tensors, size_t count) {
    if (!view->channels)
        return EDGECNN_OK;
    if (!tensors || (size_t)view->tensor >= count || !tensors[view->tensor].data)
        return EDGECNN_BAD_ARGUMENT;
    const int64_t last = view->start + (int64_t)(items - 1) * view->item_step +
                         (int64_t)(view->channels - 1) * view->channel_step;
    const size_t size = view->type == EDGECNN_INT64 ? 8 : element_size(view->type);
    return (uint64_t)last < tensors[view->tensor].size / size ? EDGECNN_OK : EDGECNN_WRONG_SIZE;
}

edgecnn_prediction edgecnn_best_channel(const edgecnn_view *view, const edgecnn_tensor *tensors,
                                        int32_t item) {
    edgecnn_prediction best = {0, -INFINITY};
    for (int32_t c = 0; c < view->channels; c++) {
        const float value = value_at(view, tensors, item, c);
        if (value > best.score)
            best = (edgecnn_prediction){c, value};
    }
    return best;
}

float edgecnn_softmax_sum(const edgecnn_view *view, const edgecnn_tensor *tensors, int32_t item,
                          float highest) {
    float total = 0;
    for (int32_t c = 0; c < view->channels; c++)
        total += edgecnn_odds(value_at(view, tensors, item, c), highest);
    return total;
}
