/* A manifest's inputs and outputs. */
#include "manifest.h"

#define MOST_TENSORS 4096
#define HIGHEST_RANK 16

static const element elements[] = {
    {"float32", 4, 1, 1}, {"int8", 1, 3, 9},     {"uint8", 1, 2, 3},     {"bool", 1, 9, 6},
    {"int16", 2, 5, 7},   {"uint16", 2, 4, 17},  {"int32", 4, 6, 2},     {"uint32", 4, 12, 16},
    {"int64", 8, 7, 4},   {"uint64", 8, 13, 13}, {"float16", 2, 10, 10}, {"float64", 8, 11, 11}};

void edgecnn_read_shape(reader *r, json object, bool channels_last, edgecnn_model_tensor *shown) {
    int64_t shape[HIGHEST_RANK] = {1}, *stored = keep(r, HIGHEST_RANK, sizeof *stored);
    json side = first(list(r, object, "shape"));
    for (shown->count = 1; side && shown->rank < HIGHEST_RANK; side = next(side)) {
        const int32_t most = (int32_t)((1u << 28) / shown->count);
        shown->count *= (size_t)(shape[shown->rank++] = as_whole(r, side, "shape", 1, most));
    }
    shown->channels_last = channels_last;
    demand(r, !side && (!shown->channels_last || shown->rank == 4), "shape");
    if (r->status)
        return;
    memcpy(stored, shape, sizeof shape);
    if (shown->channels_last)
        stored[1] = shape[2], stored[2] = shape[3], stored[3] = shape[1];
    shown->shape = stored;
}

static void read_pixels(reader *r, json object, tensor *t) {
    json black = first(list(r, object, "black")), white = first(list(r, object, "white"));
    if (!(t->pixels = black || white))
        return;
    const bool bytes = t->shown.channels_last && !strcmp(t->type->name, "uint8");
    demand(r, t == r->model->tensors && bytes && t->shown.shape[3] <= 3, "black");
    for (int c = 0; !r->status && c < t->shown.shape[3]; c++) {
        t->black[c] = (float)as_real(r, black, "black");
        t->white[c] = (float)as_real(r, white, "white");
        demand(r, t->black[c] < t->white[c], "white");
        black = next(black), white = next(white);
    }
    demand(r, !black && !white, "black");
}

static void read_tensor(reader *r, json object, int32_t index) {
    tensor *t = &r->model->tensors[index];
    edgecnn_model_tensor *shown = &t->shown;
    shown->name = text(r, object, "name");
    for (size_t i = 0; i < COUNT(elements); i++)
        if (is(get(object, "dtype"), elements[i].name))
            t->type = &elements[i];
    demand(r, t->type, "dtype");

    edgecnn_read_shape(r, object, truth(r, object, "channels_last"), shown);
    if (r->status)
        return;
    shown->type = t->type->name;
    shown->size = shown->count * t->type->size;
    if (r->model->files)
        r->status = edgecnn_read_reference(r->model, index, NULL);
    read_pixels(r, object, t);
    if (!get(object, "scale"))
        return;
    t->scale = (float)real(r, object, "scale");
    t->zero_point = whole(r, object, "zero_point", -128, 127);
    demand(r, t->scale > 0 && !strcmp(t->type->name, "int8"), "scale");
}

void edgecnn_read_tensors(reader *r, json manifest) {
    edgecnn_model *m = r->model;
    const json more = list(r, manifest, "more_inputs"), outputs = list(r, manifest, "outputs");
    const size_t inputs = 1 + edgecnn_json_count(more), all = inputs + edgecnn_json_count(outputs);
    demand(r, all > inputs && all <= MOST_TENSORS, "outputs");
    if (!(m->tensors = keep(r, all, sizeof *m->tensors)))
        return;
    m->info.inputs = (int32_t)inputs;
    m->stored_outputs = (int32_t)(all - inputs);
    int32_t index = 0;
    read_tensor(r, get(manifest, "input"), index++);
    for (json each = first(more); each; each = next(each))
        read_tensor(r, each, index++);
    for (json each = first(outputs); each; each = next(each))
        read_tensor(r, each, index++);
    if (r->status)
        return;
    m->batch = m->tensors->shown.rank > 1 ? (size_t)m->tensors->shown.shape[0] : 1;
    for (size_t i = 0; i < all; i++)
        if ((size_t)m->tensors[i].shown.shape[0] != m->batch)
            m->batch = 1;
}
