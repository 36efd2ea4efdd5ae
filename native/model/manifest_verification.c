/* The parts of a manifest's outputs, what the export measured of each, and the operators. */
#include "manifest.h"

#include <strings.h>

/* With `stored` NULL, the part is the whole output. */
static void read_part(reader *r, json object, json stored, part *p) {
    const tensor *t = &r->model->tensors[r->model->info.inputs + p->output];
    const json spans = list(r, stored, "spans");
    p->scores = stored && truth(r, stored, "scores");
    p->guessed = stored && truth(r, stored, "guessed");
    p->channels = p->span_count = 1;
    p->run = t->shown.count;
    if (first(spans)) {
        p->span_count = edgecnn_json_count(spans);
        json side = first(get(object, "shape"));
        for (int32_t axis = whole(r, object, "channel_axis", 0, t->shown.rank - 1); axis >= 0;
             axis--, side = next(side))
            p->run /= p->channels = (size_t)as_whole(r, side, "shape", 1, INT32_MAX);
    }
    span *to = p->spans = keep(r, p->span_count, sizeof *p->spans);
    if (!to)
        return;
    *to = (span){.start = 0, .stop = 1, .step = 1};
    for (json each = first(spans); each; each = next(each))
        *to++ = read_span(r, each, (int32_t)p->channels);
}

/* On a CPU that stood in for an fp16 device, only the simulation shows what that device loses. */
static void read_check(reader *r, json check, part *p) {
    const char *key = "worst_channel_snr_db";
    p->snr_db = fmin(p->snr_db, fmin(real(r, check, "snr_db"), real(r, check, "simulated_snr_db")));
    p->max_error = fmax(p->max_error, real(r, check, "max_error"));
    p->channel_snr_db = fmin(p->channel_snr_db, get(check, key) ? real(r, check, key) : p->snr_db);
}

static void read_parts(reader *r, json manifest) {
    edgecnn_model *m = r->model;
    const json checks = list(r, get(manifest, "verification"), "outputs");
    const json outputs = get(manifest, "outputs"), softmax = get(get(manifest, "head"), "softmax");
    size_t count = 0;
    for (json each = first(outputs); each; each = next(each)) {
        const size_t own = edgecnn_json_count(list(r, each, "parts"));
        count += own ? own : 1;
    }
    if (!checks || !(m->parts = keep(r, count, sizeof *m->parts)))
        return;
    int32_t output = 0;
    for (json each = first(outputs); each; each = next(each), output++) {
        json stored = first(get(each, "parts"));
        do {
            part *p = &m->parts[m->part_count++];
            p->output = output;
            p->logits = !output && softmax && *softmax == 't';
            p->snr_db = p->channel_snr_db = INFINITY;
            read_part(r, each, stored, p);
        } while ((stored = next(stored)));
    }
    /* Unless there is one check for each part, each takes the worst figures of all. */
    const bool paired = edgecnn_json_count(checks) == count;
    part *own = m->parts;
    for (json check = first(checks); check; check = next(check), own += paired)
        read_check(r, check, own);
    for (part *p = m->parts; !paired && p < m->parts + count; p++) {
        p->snr_db = own->snr_db;
        p->channel_snr_db = own->channel_snr_db;
        p->max_error = own->max_error;
    }
}

/* Each runtime has its own spelling: TopK, or TOPK_V2. */
static bool starts_with_any(json name, const char *const *starts) {
    for (; name && *name == '"' && *starts; starts++)
        if (!strncasecmp(name + 1, *starts, strlen(*starts)))
            return true;
    return false;
}

void edgecnn_read_verification(reader *r, json manifest) {
    static const char *const top_k[] = {"topk", "nonmax", "non_max", NULL};
    static const char *const thresholds[] = {"arg",   "greater", "less", "equal",   "not", "round",
                                             "floor", "ceil",    "sign", "hardmax", NULL};
    edgecnn_model *m = r->model;
    m->precision = text(r, manifest, "precision");
    if (!r->status)
        read_parts(r, manifest);
    for (json each = first(list(r, manifest, "operators")); each; each = next(each)) {
        const json name = get(each, "name");
        const bool half = is(get(each, "precision"), "fp16");
        m->has_top_k |= starts_with_any(name, top_k);
        m->has_thresholds |= starts_with_any(name, thresholds);
        m->half_clip |= half && is(name, "Clip");
        m->half_pad |= half && is(name, "Pad");
    }
}
