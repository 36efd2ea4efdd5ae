/* From manifest.json to a model's description. docs/bundle.md explains each key. */
#include "json.h"
#include "sha256.h"

#include <float.h>
#include <math.h>
#include <strings.h>

#define NEWEST_FORMAT 3
#define LARGEST_MANIFEST (16 << 20)
#define MOST_TENSORS 4096
#define MOST_CLASSES (1 << 20)
#define HIGHEST_RANK 16

#define get edgecnn_json_get
#define first edgecnn_json_first
#define next edgecnn_json_next
#define is edgecnn_json_is

static const element elements[] = {
    {"float32", 4, 1, 1}, {"int8", 1, 3, 9},     {"uint8", 1, 2, 3},     {"bool", 1, 9, 6},
    {"int16", 2, 5, 7},   {"uint16", 2, 4, 17},  {"int32", 4, 6, 2},     {"uint32", 4, 12, 16},
    {"int64", 8, 7, 4},   {"uint64", 8, 13, 13}, {"float16", 2, 10, 10}, {"float64", 8, 11, 11}};

/* After a fault, reading goes on with harmless values. Only the first fault is reported. */
typedef struct {
    edgecnn_model *model;
    edgecnn_status status;
} reader;

static void demand(reader *r, bool holds, const char *key) {
    if (!holds && !r->status)
        r->status = edgecnn_fail(EDGECNN_BAD_BUNDLE,
                                 "'%s/manifest.json' is damaged: '%s' is missing or wrong. %s",
                                 r->model->folder, key, RESTORE);
}

static void *keep(reader *r, size_t count, size_t size) {
    void *memory = r->status ? NULL : edgecnn_keep(r->model, count, size);
    if (!memory && !r->status)
        r->status = edgecnn_no_memory();
    return memory;
}

static double as_real(reader *r, json value, const char *key) {
    double number = 1;
    const bool fits = edgecnn_json_number(value, &number) && fabs(number) <= (double)FLT_MAX;
    demand(r, fits, key);
    return fits ? number : 1;
}

static int32_t as_whole(reader *r, json value, const char *key, int32_t least, int32_t most) {
    const double number = as_real(r, value, key);
    const bool fits = number >= least && number <= most && number == (int32_t)number;
    demand(r, fits, key);
    return fits ? (int32_t)number : least;
}

static const char *as_text(reader *r, json value, const char *key) {
    demand(r, value && *value == '"', key);
    char *text = r->status ? NULL : keep(r, edgecnn_json_string(value, NULL), 1);
    if (text)
        edgecnn_json_string(value, text);
    return text ? text : "";
}

static double real(reader *r, json object, const char *key) {
    return as_real(r, get(object, key), key);
}

static int32_t whole(reader *r, json object, const char *key, int32_t least, int32_t most) {
    return as_whole(r, get(object, key), key, least, most);
}

static const char *text(reader *r, json object, const char *key) {
    return as_text(r, get(object, key), key);
}

static bool truth(reader *r, json object, const char *key) {
    const json value = get(object, key);
    demand(r, value && (*value == 't' || *value == 'f'), key);
    return value && *value == 't';
}

static json list(reader *r, json object, const char *key) {
    const json value = get(object, key);
    demand(r, !value || *value == '[', key);
    return r->status ? NULL : value;
}

/* The value's place among `names`, from 1 on, or else 0. */
static int32_t place_of(json value, const char *const *names) {
    for (int32_t i = 0; names[i]; i++)
        if (is(value, names[i]))
            return i + 1;
    return 0;
}

static void read_scales(reader *r, json object, const int64_t *shape, tensor *t) {
    const float scale = (float)real(r, object, "scale");
    const json fields = first(list(r, object, "fields"));
    const int32_t axis = fields ? whole(r, object, "field_axis", 0, t->shown.rank - 1) : 0;
    const int32_t count = fields ? (int32_t)shape[axis] : 1;
    demand(r, scale > 0 && !strcmp(t->type->name, "int8"), "scale");
    t->zero_point = whole(r, object, "zero_point", -128, 127);
    float *scales = keep(r, (size_t)count, sizeof(float));
    if (!scales)
        return;
    t->scales = scales;
    t->scale_count = (size_t)count;
    t->scale_run = 1;
    for (int32_t a = axis + 1; a < t->shown.rank; a++)
        t->scale_run *= (size_t)shape[a];
    scales[0] = scale;
    int32_t done = 0;
    for (json field = fields; field; field = next(field)) {
        whole(r, field, "start", done, done);
        const float step = scale * (float)real(r, field, "gain");
        for (const int32_t stop = whole(r, field, "stop", done, count); done < stop; done++)
            scales[done] = step;
    }
    demand(r, !fields || done == count, "fields");
}

static void read_tensor(reader *r, json object, int32_t index) {
    tensor *t = &r->model->tensors[index];
    edgecnn_model_tensor *shown = &t->shown;
    shown->name = text(r, object, "name");
    for (size_t i = 0; i < COUNT(elements); i++)
        if (is(get(object, "dtype"), elements[i].name))
            t->type = &elements[i];
    demand(r, t->type, "dtype");

    int64_t shape[HIGHEST_RANK] = {1}, *stored = keep(r, HIGHEST_RANK, sizeof *stored);
    json side = first(list(r, object, "shape"));
    for (shown->count = 1; side && shown->rank < HIGHEST_RANK; side = next(side)) {
        const int32_t most = (int32_t)((1u << 28) / shown->count);
        shown->count *= (size_t)(shape[shown->rank++] = as_whole(r, side, "shape", 1, most));
    }
    shown->channels_last = truth(r, object, "channels_last");
    demand(r, !side && (!shown->channels_last || shown->rank == 4), "shape");
    if (r->status)
        return;
    memcpy(stored, shape, sizeof shape);
    if (shown->channels_last)
        stored[1] = shape[2], stored[2] = shape[3], stored[3] = shape[1];
    shown->shape = stored;
    shown->type = t->type->name;
    shown->size = shown->count * t->type->size;
    if (r->model->files)
        r->status = edgecnn_read_reference(r->model, index, NULL);
    if (get(object, "scale"))
        read_scales(r, object, shape, t);
}

static void read_tensors(reader *r, json manifest) {
    edgecnn_model *m = r->model;
    const json more = list(r, manifest, "more_inputs"), outputs = list(r, manifest, "outputs");
    const size_t inputs = 1 + edgecnn_json_count(more), all = inputs + edgecnn_json_count(outputs);
    demand(r, all > inputs && all <= MOST_TENSORS, "outputs");
    if (!(m->tensors = keep(r, all, sizeof *m->tensors)))
        return;
    m->info.inputs = (int32_t)inputs;
    m->info.outputs = (int32_t)(all - inputs);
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

/* With `stored` a field, which is all that the first bundles have, or else one of `parts`. */
static void read_part(reader *r, json object, json stored, bool is_field, part *p) {
    const tensor *t = &r->model->tensors[r->model->info.inputs + p->output];
    const json spans = is_field ? NULL : list(r, stored, "spans");
    const size_t count = edgecnn_json_count(spans);
    p->scores = stored && !is_field && truth(r, stored, "scores");
    p->guessed = is_field || (stored && truth(r, stored, "guessed"));
    p->channels = 1;
    p->run = t->shown.count;
    if (is_field || count) {
        const char *key = is_field ? "field_axis" : "channel_axis";
        json side = first(get(object, "shape"));
        for (int32_t axis = whole(r, object, key, 0, t->shown.rank - 1); axis >= 0; axis--) {
            p->run /= p->channels = (size_t)as_whole(r, side, "shape", 1, INT32_MAX);
            side = next(side);
        }
    }
    p->span_count = count ? count : 1;
    if (!(p->spans = keep(r, p->span_count, sizeof *p->spans)))
        return;
    const int32_t channels = (int32_t)p->channels;
    p->spans[0][0] = is_field ? whole(r, stored, "start", 0, channels - 1) : 0;
    p->spans[0][1] = is_field ? whole(r, stored, "stop", p->spans[0][0] + 1, channels) : 1;
    p->spans[0][2] = 1;
    int32_t(*to)[3] = p->spans;
    for (json span = first(spans); span; span = next(span), to++) {
        const json start = first(span), stop = next(start);
        (*to)[0] = as_whole(r, start, "spans", 0, channels - 1);
        (*to)[1] = as_whole(r, stop, "spans", (*to)[0] + 1, channels);
        (*to)[2] = as_whole(r, next(stop), "spans", 1, channels);
    }
}

/* On a CPU that stood in for an fp16 device, only the simulation shows what that device loses. */
static void read_check(reader *r, json check, part *p) {
    const char *key = "worst_channel_snr_db";
    p->snr_db = fmin(p->snr_db, fmin(real(r, check, "snr_db"), real(r, check, "simulated_snr_db")));
    p->max_error = fmax(p->max_error, real(r, check, "max_error"));
    p->channel_snr_db = fmin(p->channel_snr_db, get(check, key) ? real(r, check, key) : p->snr_db);
}

static json parts_of(reader *r, json output) {
    const json parts = list(r, output, "parts");
    return first(parts) ? parts : NULL;
}

static void read_parts(reader *r, json manifest) {
    edgecnn_model *m = r->model;
    const json checks = list(r, get(manifest, "verification"), "outputs");
    const json outputs = get(manifest, "outputs"), softmax = get(get(manifest, "head"), "softmax");
    size_t count = 0;
    for (json each = first(outputs); each; each = next(each)) {
        const json parts = parts_of(r, each);
        const size_t own = edgecnn_json_count(parts ? parts : list(r, each, "fields"));
        count += own ? own : 1;
    }
    if (!checks || !(m->parts = keep(r, count, sizeof *m->parts)))
        return;
    int32_t output = 0;
    for (json each = first(outputs); each; each = next(each), output++) {
        const json parts = parts_of(r, each);
        json stored = first(parts ? parts : list(r, each, "fields"));
        do {
            part *p = &m->parts[m->part_count++];
            p->output = output;
            p->logits = !output && softmax && *softmax == 't';
            read_part(r, each, stored, stored && !parts, p);
        } while ((stored = next(stored)));
    }
    /* The first bundles may have measured other parts. Then each takes the worst figures. */
    part worst = {.snr_db = INFINITY, .channel_snr_db = INFINITY};
    const bool paired = edgecnn_json_count(checks) == count;
    json check = first(checks);
    for (; !paired && check; check = next(check))
        read_check(r, check, &worst);
    for (part *p = m->parts; p < m->parts + m->part_count; p++, check = next(check)) {
        p->snr_db = worst.snr_db;
        p->channel_snr_db = worst.channel_snr_db;
        p->max_error = worst.max_error;
        if (paired)
            read_check(r, check, p);
    }
}

/* Each runtime has its own spelling: TopK, or TOPK_V2. */
static bool starts_with_any(json name, const char *const *starts) {
    for (; name && *name == '"' && *starts; starts++)
        if (!strncasecmp(name + 1, *starts, strlen(*starts)))
            return true;
    return false;
}

static void read_operators(reader *r, json manifest) {
    static const char *const top_k[] = {"topk", "nonmax", "non_max", NULL};
    static const char *const thresholds[] = {"arg",   "greater", "less", "equal",   "not",
                                             "round", "floor",   "ceil", "sign", "hardmax", NULL};
    edgecnn_model *m = r->model;
    for (json each = first(list(r, manifest, "operators")); each; each = next(each)) {
        const json name = get(each, "name");
        const bool half = is(get(each, "precision"), "fp16");
        m->has_top_k |= starts_with_any(name, top_k);
        m->has_thresholds |= starts_with_any(name, thresholds);
        m->half_clip |= half && is(name, "Clip");
        m->half_pad |= half && is(name, "Pad");
    }
}

static void read_outputs(reader *r, json manifest) {
    r->model->precision = text(r, manifest, "precision");
    read_tensors(r, manifest);
    read_operators(r, manifest);
    if (!r->status)
        read_parts(r, manifest);
}

static int32_t type_of(const tensor *t) {
    return t->scales ? EDGECNN_INT8 : t->type == &elements[0] ? EDGECNN_FLOAT32 : 0;
}

static void read_channels(reader *r, json spec, const char *key, float values[3]) {
    const json items = list(r, spec, key);
    json item = NULL;
    for (int c = 0; c < 3; c++, item = next(item))
        values[c] = (float)as_real(r, item = item ? item : first(items), key);
}

static void read_preprocessing(reader *r, json spec) {
    static const char *const resizes[] = {"stretch", "crop", "letterbox", NULL};
    static const char *const filters[] = {"nearest", "bilinear", "bicubic", "opencv-linear",
                                          "darknet", "area",     NULL};
    edgecnn_model *m = r->model;
    edgecnn_input *in = &m->input;
    const tensor *t = m->tensors;
    const int64_t *shape = t->shown.shape;
    const int32_t last = t->shown.rank - 1 - t->shown.channels_last;
    in->width = last >= 0 ? (int32_t)shape[last] : 1;
    in->height = last >= 1 ? (int32_t)shape[last - 1] : 1;
    in->resize = EDGECNN_STRETCH;
    if (!spec) /* the head places its answers in the input itself */
        return;
    const int32_t channels = whole(r, spec, "channels", 1, 3);
    m->info.width = whole(r, spec, "width", in->width, in->width);
    m->info.height = whole(r, spec, "height", in->height, in->height);
    m->depth = get(spec, "depth") ? whole(r, spec, "depth", 8, 32) : 8;
    in->format = channels == 1 ? EDGECNN_GREY : truth(r, spec, "bgr") ? EDGECNN_BGR : EDGECNN_RGB;
    in->resize = place_of(get(spec, "resize"), resizes);
    in->crop_fraction = real(r, spec, "crop_fraction");
    in->interpolation = place_of(get(spec, "interpolation"), filters);
    in->pad_value = whole(r, spec, "pad_value", 0, 255);
    in->pixel_scale = (float)real(r, spec, "scale");
    read_channels(r, spec, "mean", in->mean);
    read_channels(r, spec, "std", in->std);
    in->layout = t->shown.channels_last ? EDGECNN_NHWC : EDGECNN_NCHW;
    in->type = type_of(t);
    in->scale = t->scales ? t->scales[0] : 1;
    in->zero_point = t->zero_point;
    demand(r,
           t->shown.rank == 4 && channels != 2 &&
               shape[t->shown.channels_last ? 3 : 1] == channels &&
               edgecnn_preprocess_scratch(in, in->width, in->height),
           "preprocessing");
}

/* Each letter of `types` is a member of four bytes: i for an integer and f for a float. */
static void read_members(reader *r, json members, const char *types, void *to) {
    demand(r, edgecnn_json_count(members) == strlen(types), "members");
    json member = first(members);
    for (size_t i = 0; !r->status && types[i]; i++, member = next(member)) {
        const float number = (float)as_real(r, member, "members");
        const int32_t count = types[i] == 'i' ? as_whole(r, member, "members", -128, INT32_MAX) : 0;
        memcpy((char *)to + 4 * i, types[i] == 'i' ? (const void *)&count : &number, 4);
    }
}

/* The first bundles have no `c_head`, and one of these kinds. They are in the constants' order. */
static void read_first_head(reader *r, json head) {
    static const char *const kinds[] = {"classifier", "yolov1", "yolov1-darknet", "yolov8", NULL};
    const tensor *t = &r->model->tensors[r->model->info.inputs];
    edgecnn_output *out = &r->model->output;
    const int32_t place = place_of(get(head, "kind"), kinds);
    if (!place)
        return;
    out->head = place == 1 && !truth(r, head, "softmax") ? EDGECNN_SCORES : EDGECNN_SCORES + place;
    out->classes = r->model->info.classes;
    out->boxes = out->head == EDGECNN_YOLOV8 ? (int32_t)t->shown.count / (4 + out->classes)
                                             : whole(r, head, "boxes", 0, INT32_MAX);
    const json grid = first(list(r, head, "grid"));
    out->rows = grid ? as_whole(r, grid, "grid", 1, INT32_MAX) : 0;
    out->columns = grid ? as_whole(r, next(grid), "grid", 1, INT32_MAX) : 0;
    out->type = type_of(t);
    out->scale = t->scales ? t->scales[t->scale_count - 1] : 1;
    out->box_scale = t->scales ? t->scales[0] : 1;
    out->zero_point = t->zero_point;
}

#define VIEW "iiiiiifi"
#define MAP VIEW "ii"
#define SIZES "ffffffffffffffffffffffffffffffff"

static void read_head(reader *r, json manifest) {
    edgecnn_model *m = r->model;
    const json head = get(manifest, "head"), described = get(manifest, "c_head");
    const json name = get(described, "struct"), members = list(r, described, "members");
    m->info.classes = whole(r, head, "classes", 0, MOST_CLASSES);
    if (!described)
        read_first_head(r, head);
    else if (is(name, "edgecnn_output"))
        read_members(r, members, "iiiiiiffi", &m->output);
    else if (is(name, "edgecnn_objects"))
        read_members(r, members, "iii" VIEW VIEW VIEW VIEW VIEW VIEW VIEW VIEW MAP "ii" SIZES,
                     &m->objects);
    else if (is(name, "edgecnn_segmentation"))
        read_members(r, members, MAP "f", &m->segmentation);
    else if (is(name, "edgecnn_view"))
        read_members(r, members, VIEW, &m->embedding);
    else
        demand(r, false, "struct");
}

static void read_labels(reader *r, json manifest) {
    enum { DIGITS = 12 };
    const size_t classes = (size_t)r->model->info.classes;
    const char **labels = r->model->labels = keep(r, classes, sizeof *labels);
    char *numbers = keep(r, classes, DIGITS);
    json label = first(list(r, manifest, "labels"));
    for (size_t i = 0; !r->status && i < classes; i++, label = next(label)) {
        snprintf(numbers + i * DIGITS, DIGITS, "%d", (int)i);
        labels[i] = label ? as_text(r, label, "labels") : numbers + i * DIGITS;
    }
}

static void read_target(reader *r, json target) {
    static const runtime *const runtimes[] = {&edgecnn_litert, &edgecnn_openvino,
                                              &edgecnn_onnxruntime, &edgecnn_tensorrt};
    edgecnn_model *m = r->model;
    m->info.runtime = text(r, target, "runtime");
    m->device = get(target, "device") ? text(r, target, "device") : "CPU";
    m->threads = get(target, "threads") ? whole(r, target, "threads", 1, INT32_MAX) : INT32_MAX;
    for (size_t i = 0; i < COUNT(runtimes); i++)
        if (!strcmp(m->info.runtime, runtimes[i]->name))
            m->wanted = runtimes[i];
    if (!strcmp(m->info.runtime, "tflite-micro")) /* whose files LiteRT runs too */
        m->wanted = &edgecnn_litert;
    if (!m->wanted && !r->status)
        r->status = edgecnn_fail(EDGECNN_NEWER_BUNDLE,
                                 "'%s' is for the runtime '%s', which this edgecnn does not know. "
                                 "Upgrade edgecnn.",
                                 m->folder, m->info.runtime);
}

static void check_files(reader *r, json files) {
    edgecnn_model *m = r->model;
    const char *const *own = m->wanted->files;
    for (size_t i = 0; i < COUNT(m->wanted->files) && own[i]; i++)
        demand(r, get(files, own[i]), "files");
    m->files = keep(r, edgecnn_json_count(files) / 2, sizeof *m->files);
    for (json key = first(files); key && !r->status; key = next(next(key))) {
        listed_file *listed = &m->files[m->file_count++];
        listed->name = as_text(r, key, "files");
        listed->sha256 = as_text(r, next(key), "files");
        const bool is_own = is(key, own[0]) || (own[1] && is(key, own[1]));
        if (!r->status && !(is_own && m->wanted->reads_files))
            r->status = edgecnn_check_hash(m, listed);
    }
}

static edgecnn_status read_document(edgecnn_model *m, json manifest) {
    reader r = {m, EDGECNN_OK};
    if (!manifest)
        return edgecnn_fail(EDGECNN_BAD_BUNDLE, "'%s/manifest.json' is damaged: it is not JSON. %s",
                            m->folder, RESTORE);
    const int32_t format = whole(&r, manifest, "format", 1, INT32_MAX);
    if (format > NEWEST_FORMAT)
        return edgecnn_fail(EDGECNN_NEWER_BUNDLE,
                            "'%s' has bundle format %d, and this edgecnn reads up to %d. Upgrade "
                            "edgecnn.",
                            m->folder, (int)format, NEWEST_FORMAT);
    m->info.name = text(&r, manifest, "model");
    const json weights = get(manifest, "weights"), target = get(manifest, "target");
    demand(&r, weights && *weights == '{', "weights");
    m->info.trained = !get(weights, "warning");
    m->info.weights_warning = m->info.trained ? "" : text(&r, weights, "warning");
    read_target(&r, target);
    TRY(r.status);
    check_files(&r, get(manifest, "files"));
    read_outputs(&r, manifest);
    TRY(r.status);
    if (m->wanted == &edgecnn_tensorrt && get(target, "version"))
        TRY(edgecnn_check_half_constants(m, text(&r, target, "version")));
    read_preprocessing(&r, get(manifest, "preprocessing"));
    read_head(&r, manifest);
    read_labels(&r, manifest);
    return r.status;
}

edgecnn_status edgecnn_read_manifest(edgecnn_model *m) {
    char *content = NULL;
    size_t size = 0;
    TRY(edgecnn_read_file(m, "manifest.json", LARGEST_MANIFEST, &content, &size));
    edgecnn_sha256(content, size, m->manifest_sha256);
    const edgecnn_status status = read_document(m, edgecnn_json_document(content, size));
    free(content);
    return status;
}

edgecnn_status edgecnn_read_outputs(edgecnn_model *m, const char *manifest) {
    reader r = {m, EDGECNN_OK};
    const json document = edgecnn_json_document(manifest, strlen(manifest));
    m->info.runtime = text(&r, get(document, "target"), "runtime");
    read_outputs(&r, document);
    return r.status;
}
