/* Whether a runtime's outputs are the bundle's reference outputs, as far as right kernels allow.
 * docs/integration.md states the rule. Python's `load` uses it too. */
#include "runner.h"

#include <math.h>

/* Two right kernels can each be as far from float as the export was, which costs 3 dB, and one
 * input strays from the average of many. One channel of it strays further. */
#define MARGIN_DB 12.0
#define CHANNEL_MARGIN_DB 12.0
#define LEAST_DB 1.0 /* an output of all zeros scores 0 */
#define LOST_DB 3.0  /* below this, the export itself had little but noise in the part */
#define TOP_K_DB 9.0 /* another choice among near ties also brings other values */

#define CONFIDENT 0.25
#define SCORE_ERROR 0.02 /* a score that is this close changes no answer */
#define LARGEST_SCORE 1.5
#define FAINTEST_CHANNEL 0.1 /* of its part */
#define FEWEST_VALUES 16     /* for a channel to have a scale, or for a share to mean something */

/* One part's real values, channel after channel. */
typedef struct {
    float *stored, *found;
    size_t count, per_channel;
    double step; /* of an int8 output, or else 0 */
} values;

static bool is_integer(const tensor *t) { return !t->scale && strcmp(t->shown.type, "float32"); }

static float real_value(const tensor *t, bool integer, const void *data, size_t i) {
    if (!integer)
        return edgecnn_real_value(t, data, i);
    const size_t at = edgecnn_stored_index(t, i);
    return t->type->size == 8   ? (float)((const int64_t *)data)[at]
           : t->type->size == 4 ? (float)((const int32_t *)data)[at]
           : t->type->size == 2 ? ((const int16_t *)data)[at]
                                : ((const uint8_t *)data)[at];
}

static void gather_channel(const tensor *t, const part *p, const void *stored, size_t channel,
                           values *v) {
    const bool integer = is_integer(t);
    for (size_t row = channel * p->run; row < t->shown.count; row += p->channels * p->run)
        for (size_t i = row; i < row + p->run; i++, v->count++) {
            const float expected = real_value(t, integer, stored, i);
            const bool known = isfinite(expected); /* kernels differ in how they overflow */
            v->stored[v->count] = known ? expected : 0;
            v->found[v->count] = known ? real_value(t, integer, t->shown.data, i) : 0;
        }
}

static edgecnn_status gather(const tensor *t, const part *p, const void *stored, values *v) {
    size_t channels = 0;
    for (const span *s = p->spans; s < p->spans + p->span_count && channels <= p->channels; s++)
        channels += (size_t)((s->stop - s->start - 1) / s->step + 1);
    v->per_channel = t->shown.count / p->channels;
    v->step = t->scale;
    if (!(v->stored = calloc(channels * v->per_channel, 2 * sizeof(float))))
        return edgecnn_no_memory();
    v->found = v->stored + channels * v->per_channel;
    for (const span *s = p->spans; v->count < channels * v->per_channel; s++)
        for (int32_t c = s->start; c < s->stop; c += s->step)
            gather_channel(t, p, stored, (size_t)c, v);
    return EDGECNN_OK;
}

static void centre(float *x, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += x[i];
    for (size_t i = 0; i < count; i++)
        x[i] -= (float)(sum / (double)count);
}

typedef struct {
    double signal, noise;   /* sums of squares */
    double peak, max_error; /* on either side; between the two */
} measures;

static measures measure(const values *v, size_t start, size_t count) {
    measures m = {0, 0, 0, 0};
    for (size_t i = start; i < start + count; i++) {
        const double stored = v->stored[i], found = v->found[i];
        const double error = isfinite(found) ? fabs(found - stored) : (double)INFINITY;
        m.signal += stored * stored;
        m.noise += error * error;
        m.peak = fmax(m.peak, fmax(fabs(stored), fabs(found)));
        m.max_error = fmax(m.max_error, error);
    }
    return m;
}

static double decibels(double signal, double noise) {
    return noise > 0 ? 10 * log10(signal / noise) : (double)INFINITY;
}

/* Whether no value moved much further than one did at export, and yet the signal is not lost. On an
 * input that stirs it less than the user's images did, a part has the same noise at fewer dB. */
static bool within_rounding(const part *p, const values *v, measures m) {
    const bool scores = p->scores || (p->guessed && m.peak <= LARGEST_SCORE);
    const double moved = fmax(p->max_error, v->step);
    if (m.max_error > fmax(2.5 * moved, scores ? SCORE_ERROR : 0))
        return false;
    /* Not all scores are marked as such. One that only just counts may be lost by any kernel. */
    const bool unsure = m.peak < 2 * CONFIDENT && (scores || m.peak < 2 * moved);
    const bool faint = unsure || m.peak < fmax(p->max_error, 2.5 * v->step);
    return faint || decibels(m.signal, m.noise) >= LEAST_DB;
}

static int ascending(const void *a, const void *b) {
    const float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

/* Behind a threshold or an argmax, a near tie changes a value wholly. TopK also changes places. */
static size_t count_close(const values *v, double tolerance, bool any_order) {
    size_t close = 0;
    if (any_order) {
        qsort(v->stored, v->count, sizeof(float), ascending);
        qsort(v->found, v->count, sizeof(float), ascending);
    }
    for (size_t i = 0; i < v->count; i++)
        close += fabs((double)v->found[i] - v->stored[i]) <= tolerance;
    return close;
}

typedef struct {
    double db, needed_db;
} finding;

static double enough_db(const edgecnn_model *m) {
    return !strcmp(m->precision, "fp32") ? 40 : !strcmp(m->precision, "fp16") ? 20 : 9;
}

/* The part's figures, or those of its first wrong channel. It is wrong if it has too few dB. */
static finding judge(const edgecnn_model *m, const tensor *t, const part *p, const values *v) {
    static const finding right = {0, 0};
    const measures all = measure(v, 0, v->count);
    const double least = p->scores ? CONFIDENT * CONFIDENT : 0; /* as if one score were confident */
    const double signal = fmax(all.signal, least);
    const double share = (double)v->per_channel / (double)v->count;
    const double needed = fmin(enough_db(m), p->snr_db - MARGIN_DB);
    finding found = {decibels(signal, all.noise),
                     p->snr_db < LOST_DB ? needed : fmax(needed, LEAST_DB)};
    if (!is_integer(t) && within_rounding(p, v, all))
        return right;

    const double faintest = v->per_channel < FEWEST_VALUES ? 1 : FAINTEST_CHANNEL;
    const double least_signal = fmax(signal * share * faintest * faintest, least);
    for (size_t at = 0; at < v->count && found.db >= found.needed_db; at += v->per_channel) {
        const measures one = measure(v, at, v->per_channel);
        const finding channel = {decibels(fmax(one.signal, least_signal), one.noise),
                                 fmin(needed, p->channel_snr_db - MARGIN_DB) - CHANNEL_MARGIN_DB};
        if (channel.db < channel.needed_db)
            found = channel;
    }
    const bool ties = is_integer(t) || m->has_thresholds || m->has_top_k;
    if (found.db >= found.needed_db || !ties || !isfinite(all.noise))
        return found;
    if (is_integer(t) && v->count < FEWEST_VALUES)
        return right;
    const double db = m->has_top_k ? fmin(needed, TOP_K_DB) : needed;
    const double tolerance = sqrt(signal / (double)v->count) * pow(10, -db / 20);
    const bool exact = is_integer(t) && !m->has_top_k;
    const size_t enough = v->count * (strcmp(m->precision, "fp32") ? 1 : 3) / 4;
    return count_close(v, exact ? 0 : tolerance, m->has_top_k) >= enough ? right : found;
}

static edgecnn_status wrong(const edgecnn_model *m, const tensor *t, finding found) {
    const bool engine = !strcmp(m->info.runtime, edgecnn_tensorrt.name);
    return edgecnn_fail(EDGECNN_RUNTIME_FAILED,
                        "On this machine, '%s' gives the wrong '%s' for the reference input: %.1f "
                        "dB from the stored output, where %.0f dB is needed. %s",
                        m->folder, t->shown.name, found.db, found.needed_db,
                        engine ? "Delete ~/.cache/edgecnn/engines, and build the engine again. If "
                                 "that does not help, export with this board as the host."
                               : "Export for the entry that `edgecnn doctor` names for this "
                                 "machine, or upgrade its runtime.");
}

edgecnn_status edgecnn_compare_output(const edgecnn_model *m, int32_t output, const void *stored) {
    const tensor *t = &m->tensors[m->info.inputs + output];
    for (size_t i = 0; i < m->part_count; i++) {
        const part *p = &m->parts[i];
        values v = {NULL, NULL, 0, 0, 0};
        if (p->output != output)
            continue;
        TRY(gather(t, p, stored, &v));
        if (p->logits) { /* a shift of them all changes no answer */
            centre(v.stored, v.count);
            centre(v.found, v.count);
        }
        const finding found = judge(m, t, p, &v);
        free(v.stored);
        if (found.db < found.needed_db)
            return wrong(m, t, found);
    }
    return EDGECNN_OK;
}

/* Private, for Python. `outputs` holds each stored output, and then each that the runtime gave. */
EXPORTED edgecnn_status edgecnn_private_compare(const char *folder, const char *manifest,
                                                void *const *outputs) {
    edgecnn_model *m = calloc(1, sizeof *m);
    if (!m)
        return edgecnn_no_memory();
    m->folder = folder;
    edgecnn_status status = edgecnn_read_outputs(m, manifest);
    for (int32_t i = 0; !status && i < m->stored_outputs; i++) {
        m->tensors[m->info.inputs + i].shown.data = outputs[m->stored_outputs + i];
        status = edgecnn_compare_output(m, i, outputs[i]);
    }
    edgecnn_close(m);
    return status;
}
