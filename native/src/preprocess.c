/* Frame to tensor in one sweep down the frame. Only the pixels that show are read, and only the
 * few rows under the filter are held, so the work stays in the cache. */
#include "kernels.h"

#define LEVELS 256

typedef struct {
    const edgecnn_input *input;
    const kernels *kernels;
    placement at;
    int32_t interpolation, channels;
    bool deep; /* whether the frame has more than 8 bits */

    column_taps columns;
    int32_t left, right; /* the source columns that the taps cover */
    uint8_t *line;       /* those of one row, with room for the kernels to read past them */

    int32_t ring_rows; /* source row y, resized across, is at y % ring_rows */
    int32_t *ring;
    const int32_t **rows;
    int32_t *row_weights, *result, *values;

    int32_t (*stored)[LEVELS]; /* per channel and level: a float's bits, or an int8 value */
    bool tabulated;            /* whether looking a level up beats computing its value */
} pipeline;

static bool is_format(int32_t format) { return format >= EDGECNN_RGB && format <= EDGECNN_GREY; }

static bool is_deep(int32_t format) {
    return format == EDGECNN_GREY16 || format == EDGECNN_GREY_FLOAT;
}

static int32_t channels_of(int32_t format) {
    return format == EDGECNN_GREY || is_deep(format) ? 1 : 3;
}

static int32_t bytes_of(int32_t format) {
    return format == EDGECNN_GREY16 ? 2 : format == EDGECNN_GREY_FLOAT ? 4 : channels_of(format);
}

static bool is_input(const edgecnn_input *input) {
    if (!is_format(input->format) || input->interpolation < EDGECNN_NEAREST ||
        input->interpolation > EDGECNN_AREA || input->pad_value < 0 || input->pad_value > 255 ||
        (input->layout != EDGECNN_NCHW && input->layout != EDGECNN_NHWC) ||
        !isfinite(input->pixel_scale))
        return false;
    for (int32_t c = 0; c < channels_of(input->format); c++)
        if (!isfinite(input->mean[c]) || !isfinite(input->std[c]) || input->std[c] == 0)
            return false;
    return input->type == EDGECNN_FLOAT32 ||
           (input->type == EDGECNN_INT8 && is_quantisation(input->scale, input->zero_point));
}

/* Gives the scratch size, or 0 if an argument is invalid. */
static size_t plan(pipeline *p, const edgecnn_input *input, int32_t width, int32_t height,
                   void *scratch) {
    if (!edgecnn_place(input, width, height, &p->at) || !is_input(input))
        return 0;
    const bool resized = p->at.x.scaled != width || p->at.y.scaled != height;
    p->input = input;
    p->kernels = best_kernels();
    p->interpolation = resized ? input->interpolation : EDGECNN_NEAREST;
    p->channels = channels_of(input->format);
    p->ring_rows = edgecnn_max_taps(p->interpolation, p->at.y);

    column_taps *taps = &p->columns;
    taps->kind = edgecnn_arithmetic(p->interpolation);
    taps->count = edgecnn_max_taps(p->interpolation, p->at.x);
    taps->pitch = (p->at.x.shown + 2 * MAX_LANES - 1) / (2 * MAX_LANES) * (2 * MAX_LANES);
    p->tabulated =
        taps->kind != FLOATING && !(p->kernels->lanes >= 8 && input->type == EDGECNN_FLOAT32);

    arena a = arena_in(scratch);
    const uint64_t pitch = (uint64_t)taps->pitch, channels = (uint64_t)p->channels;
    taps->offsets = arena_take(&a, pitch, sizeof(int32_t));
    taps->weights = arena_take(&a, pitch * (uint64_t)taps->count, sizeof(int32_t));
    p->line = arena_take(&a, (uint64_t)(width + taps->count) * channels + 8, 1);
    p->ring = arena_take(&a, (uint64_t)p->ring_rows * channels * pitch, sizeof(int32_t));
    p->rows = arena_take(&a, (uint64_t)p->ring_rows, sizeof *p->rows);
    p->row_weights = arena_take(&a, (uint64_t)p->ring_rows, sizeof(int32_t));
    p->result = arena_take(&a, channels * pitch, sizeof(int32_t));
    p->values = arena_take(&a, pitch, sizeof(int32_t));
    p->stored = arena_take(&a, channels, sizeof *p->stored);
    return arena_size(&a);
}

static void tabulate_columns(pipeline *p, int32_t channels) {
    column_taps *taps = &p->columns;
    sampler s = edgecnn_sampler(p->interpolation, p->at.x, false);
    taps->channels = channels;
    memset(taps->offsets, 0, (size_t)taps->pitch * sizeof(int32_t));
    memset(taps->weights, 0, (size_t)taps->pitch * (size_t)taps->count * sizeof(int32_t));
    p->left = p->right = 0;
    for (int32_t x = 0; x < p->at.x.shown; x++) {
        int32_t first, *weights = taps->weights + tap_index(x, taps->count);
        const int32_t count = edgecnn_next_taps(&s, &first, weights, MAX_LANES);
        if (x == 0)
            p->left = first;
        p->right = MAX(p->right, first + count);
        taps->offsets[x] = (first - p->left) * channels;
    }
    memset(p->line, 0, (size_t)((p->right - p->left + taps->count) * channels) + 8);
}

static void tabulate_levels(const pipeline *p) {
    for (int32_t c = 0; c < p->channels; c++) {
        for (int32_t level = 0; level < LEVELS; level++)
            p->stored[c][level] = level;
        p->kernels->normalise(p->input, c, PILLOW, p->stored[c], LEVELS, p->stored[c]);
    }
}

static void read_line(const pipeline *p, const edgecnn_frame *frame, int32_t y) {
    const int32_t channels = channels_of(frame->format), width = p->right - p->left;
    const uint8_t *from = frame->pixels + (size_t)y * frame->stride + p->left * channels;
    if (channels == p->columns.channels)
        memcpy(p->line, from, (size_t)(width * channels));
    else
        p->kernels->to_grey(from, frame->format, width, p->line);
}

/* Where one channel's values go: the element at (x, y) is `first + (y * width + x) * step`. */
typedef struct {
    uint8_t *first;
    size_t step, size; /* in bytes */
} plane;

static plane plane_of(const pipeline *p, void *tensor, int32_t channel) {
    const size_t size = element_size(p->input->type), c = (size_t)channel;
    const size_t pixels = (size_t)p->input->width * (size_t)p->input->height;
    if (p->input->layout == EDGECNN_NHWC)
        return (plane){(uint8_t *)tensor + c * size, (size_t)p->channels * size, size};
    return (plane){(uint8_t *)tensor + c * pixels * size, size, size};
}

SPECIALISED void put_as(uint8_t *to, size_t step, size_t size, const int32_t *values,
                        const int32_t *table, int32_t count) {
    UNROLLED
    for (int32_t i = 0; i < count; i++, to += step) {
        const int32_t value = table ? table[values[i]] : values[i];
        if (size == 1)
            *to = (uint8_t)value;
        else
            memcpy(to, &value, sizeof value);
    }
}

/* Stores `values`, or with a table its entries for them. */
SPECIALISED void put(plane to, size_t pixel, const int32_t *values, const int32_t *table,
                     int32_t count) {
    if (!table && to.size == sizeof(float) && to.step == to.size)
        memcpy(to.first + pixel * to.step, values, (size_t)count * sizeof(float));
    else if (to.size == 1)
        put_as(to.first + pixel * to.step, to.step, 1, values, table, count);
    else
        put_as(to.first + pixel * to.step, to.step, sizeof(float), values, table, count);
}

/* Fills the border: each run of it is copied from its own start, in doubling pieces. */
static void pad_run(const pipeline *p, void *tensor, size_t pixel, size_t count) {
    const bool interleaved = p->input->layout == EDGECNN_NHWC;
    for (int32_t c = p->channels - 1; c >= 0 && count > 0; c--) {
        const plane to = plane_of(p, tensor, c);
        put(to, pixel, &p->input->pad_value, p->stored[c], 1);
        if (interleaved && c > 0)
            continue;
        uint8_t *run = to.first + pixel * to.step;
        for (size_t done = 1, more; done < count; done += more) {
            more = MIN(MIN(done, count - done), 1024);
            memcpy(run + done * to.step, run, more * to.step);
        }
    }
}

static void put_row(const pipeline *p, int32_t frame_format, void *tensor, size_t pixel) {
    const int32_t pitch = p->columns.pitch, shown = p->at.x.shown;
    for (int32_t c = 0; c < p->channels; c++) {
        const int32_t source = p->columns.channels == 1           ? 0
                               : frame_format == p->input->format ? c
                                                                  : 2 - c;
        const int32_t *levels = p->result + source * pitch;
        if (p->tabulated && !p->deep) {
            put(plane_of(p, tensor, c), pixel, levels, p->stored[c], shown);
            continue;
        }
        const arithmetic kind = p->deep ? FLOATING : p->columns.kind;
        p->kernels->normalise(p->input, c, kind, levels, pitch, p->values);
        put(plane_of(p, tensor, c), pixel, p->values, NULL, shown);
    }
}

/* Each source row is resized across only once. `unread` is the first that has not been. */
static void resize_row(const pipeline *p, const edgecnn_frame *frame, int32_t first, int32_t count,
                       int32_t *unread) {
    const int32_t length = p->columns.channels * p->columns.pitch;
    for (int32_t t = 0; t < count; t++) {
        int32_t *row = p->ring + (size_t)((first + t) % p->ring_rows) * (size_t)length;
        if (first + t >= *unread) {
            read_line(p, frame, first + t);
            p->kernels->resize_across(&p->columns, p->line, row);
            *unread = first + t + 1;
        }
        p->rows[t] = row;
    }
    p->kernels->resize_down(p->columns.kind, p->rows, p->row_weights, count, length, p->result);
}

static void sweep(const pipeline *p, const edgecnn_frame *frame, void *tensor) {
    const size_t width = (size_t)p->input->width;
    sampler s = edgecnn_sampler(p->interpolation, p->at.y, true);
    int32_t unread = 0;
    size_t unwritten = 0;
    for (int32_t y = 0; y < p->at.y.shown; y++) {
        int32_t first;
        const int32_t count = edgecnn_next_taps(&s, &first, p->row_weights, 1);
        if (p->deep) {
            const uint8_t *start = frame->pixels + (size_t)first * frame->stride;
            start += p->left * bytes_of(frame->format);
            edgecnn_resize_deep(&p->columns, frame, start, p->row_weights, count, p->result);
        } else
            resize_row(p, frame, first, count, &unread);

        const size_t pixel = (size_t)(p->at.y.start + y) * width + (size_t)p->at.x.start;
        pad_run(p, tensor, unwritten, pixel - unwritten);
        put_row(p, frame->format, tensor, pixel);
        unwritten = pixel + (size_t)p->at.x.shown;
    }
    pad_run(p, tensor, unwritten, width * (size_t)p->input->height - unwritten);
}

size_t edgecnn_preprocess_scratch(const edgecnn_input *input, int32_t frame_width,
                                  int32_t frame_height) {
    pipeline p;
    return plan(&p, input, frame_width, frame_height, NULL);
}

edgecnn_status edgecnn_preprocess(const edgecnn_input *input, const edgecnn_frame *frame,
                                  void *tensor, size_t tensor_size, void *scratch,
                                  size_t scratch_size) {
    pipeline p;
    if (!frame || !frame->pixels || !(is_format(frame->format) || is_deep(frame->format)) ||
        !tensor || !scratch)
        return EDGECNN_BAD_ARGUMENT;
    const size_t needed = plan(&p, input, frame->width, frame->height, NULL);
    if (!needed || frame->stride < (size_t)(frame->width * bytes_of(frame->format)))
        return EDGECNN_BAD_ARGUMENT;
    const uint64_t pixels = (uint64_t)input->width * (uint64_t)input->height;
    if (tensor_size != pixels * (uint64_t)p.channels * element_size(input->type))
        return EDGECNN_WRONG_SIZE;
    if (scratch_size < needed)
        return EDGECNN_SMALL_SCRATCH;

    plan(&p, input, frame->width, frame->height, scratch);
    p.deep = is_deep(frame->format);
    tabulate_columns(&p, MIN(p.channels, channels_of(frame->format)));
    tabulate_levels(&p);
    sweep(&p, frame, tensor);
    return EDGECNN_OK;
}
