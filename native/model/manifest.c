/* From manifest.json to a model's description. */
#include "manifest.h"
#include "sha256.h"

#define LARGEST_MANIFEST (16 << 20)

static void read_channels(reader *r, json spec, const char *key, float values[3]) {
    const json items = list(r, spec, key);
    json item = NULL;
    for (int c = 0; c < 3; c++, item = next(item))
        values[c] = (float)as_real(r, item = item ? item : first(items), key);
}

static void read_preprocessing(reader *r, json spec) {
    static const char *const resizes[] = {"stretch",          "crop", "letterbox", "line",
                                          "letterbox-corner", NULL};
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
    in->type = t->scale ? EDGECNN_INT8 : !strcmp(t->shown.type, "float32") ? EDGECNN_FLOAT32 : 0;
    in->scale = t->scale ? t->scale : 1;
    in->zero_point = t->zero_point;
    if (t->pixels) {
        in->type = EDGECNN_UINT8;
        in->pixel_scale = 1;
        for (int c = 0; c < 3; c++)
            in->mean[c] = 0, in->std[c] = 1;
    }
    demand(r,
           t->shown.rank == 4 && channels != 2 &&
               shape[t->shown.channels_last ? 3 : 1] == channels &&
               edgecnn_preprocess_scratch(in, in->width, in->height),
           "preprocessing");
}

static void read_target(reader *r, json target) {
    static const runtime *const runtimes[] = {&edgecnn_litert, &edgecnn_openvino,
                                              &edgecnn_onnxruntime, &edgecnn_tensorrt,
                                              &edgecnn_rknn};
    edgecnn_model *m = r->model;
    m->info.runtime = text(r, target, "runtime");
    m->device = get(target, "device") ? text(r, target, "device") : "CPU";
    m->threads = get(target, "threads") ? whole(r, target, "threads", 1, INT32_MAX) : INT32_MAX;
    for (size_t i = 0; i < COUNT(runtimes); i++)
        if (!strcmp(m->info.runtime, runtimes[i]->name))
            m->wanted = runtimes[i];
    m->info.delegate = get(target, "delegate") ? text(r, target, "delegate") : "";
    demand(r, *m->info.delegate == '/' || !strchr(m->info.delegate, '/'), "delegate");
    if (!strcmp(m->info.runtime, "tflite-micro")) /* whose files LiteRT runs too */
        m->wanted = &edgecnn_litert;
    if (!strcmp(m->info.runtime, "c") && !r->status)
        r->status = edgecnn_fail(EDGECNN_NO_RUNTIME,
                                 "'%s' is compiled to C, and needs no runner. Build its folder c "
                                 "into your program, as c/examples shows.",
                                 m->folder);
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
    m->info.name = text(&r, manifest, "model");
    const json weights = get(manifest, "weights"), target = get(manifest, "target");
    demand(&r, weights && *weights == '{', "weights");
    m->info.trained = !get(weights, "warning");
    m->info.weights_warning = m->info.trained ? "" : text(&r, weights, "warning");
    read_target(&r, target);
    TRY(r.status);
    check_files(&r, get(manifest, "files"));
    edgecnn_read_tensors(&r, manifest);
    edgecnn_read_verification(&r, manifest);
    edgecnn_read_source_outputs(&r, manifest);
    TRY(r.status);
    if (m->wanted == &edgecnn_tensorrt && get(target, "version"))
        TRY(edgecnn_check_half_constants(m, text(&r, target, "version")));
    read_preprocessing(&r, get(manifest, "preprocessing"));
    edgecnn_read_head(&r, manifest);
    return r.status;
}

edgecnn_status edgecnn_read_manifest(edgecnn_model *m) {
    char *content = NULL;
    size_t size = 0;
    TRY(edgecnn_read_file(m, "manifest.json", LARGEST_MANIFEST, &content, &size));
    edgecnn_sha256(content, size, m->manifest_sha256);
    reader r = {m, EDGECNN_OK};
    edgecnn_migrate(&r, &content, &size);
    if (!r.status)
        r.status = read_document(m, edgecnn_json_document(content, size));
    free(content);
    return r.status;
}

edgecnn_status edgecnn_read_outputs(edgecnn_model *m, const char *manifest) {
    reader r = {m, EDGECNN_OK};
    const json document = edgecnn_json_document(manifest, strlen(manifest));
    m->info.runtime = text(&r, get(document, "target"), "runtime");
    edgecnn_read_tensors(&r, document);
    edgecnn_read_verification(&r, document);
    edgecnn_read_source_outputs(&r, document);
    return r.status;
}
