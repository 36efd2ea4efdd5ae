/* Frame to tensor in one sweep down the frame. Only the pixels that show are read, and only the
 * few rows under the filter are held, so the work stays in the cache. */
#include "tensor.h"

typedef struct {
    const edgecnn_input *input;
    const kernels *kernels;
    placement at;
    int32_t x, y; /* the corner of the frame's region */
    int32_t interpolation, channels;

    column_taps columns;
    int32_t left, right;  /* the source columns that the taps cover; `left` is even */
    uint8_t *line, *grey; /* those of one row, with room for the kernels to read past them */
    size_t line_size;

    int32_t ring_rows; /* source row y, resized across, is at y % ring_rows */
    int32_t *ring;
    const int32_t **rows;
    int32_t *row_weights, *result;

    writer out;
} pipeline;

static bool is_format(int32_t format) { return format >= EDGECNN_RGB && format <= EDGECNN_GREY; }

static bool is_input(const edgecnn_input *input) {
    if (!is_format(input->format) || input->interpolation < EDGECNN_NEAREST ||
        input->interpolation > EDGECNN_AREA || input->pad_value < 0 || input->pad_value > 255 ||
        (input->layout != EDGECNN_NCHW && input->layout != EDGECNN_NHWC) ||
        !isfinite(input->pixel_scale))
        return false;
    for (int32_t c = 0; c < channels_of(input->format); c++)
        if (!isfinite(input->mean[c]) || !isfinite(input->std[c]) || input->std[c] == 0)
            return false;
    return input->type == EDGECNN_FLOAT32 || input->type == EDGECNN_UINT8 ||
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

    arena a = arena_in(scratch);
    const uint64_t pitch = (uint64_t)taps->pitch, channels = (uint64_t)p->channels;
    taps->offsets = arena_take(&a, pitch, sizeof(int32_t));
    taps->weights = arena_take(&a, pitch * (uint64_t)taps->count, sizeof(int32_t));
    p->line_size = 4 * (size_t)(width + taps->count + 2 * MAX_LANES);
    p->line = arena_take(&a, p->line_size, 1);
    p->grey = arena_take(&a, channels == 1 ? p->line_size / 4 : 0, 1);
    p->ring = arena_take(&a, (uint64_t)p->ring_rows * channels * pitch, sizeof(int32_t));
    p->rows = arena_take(&a, (uint64_t)p->ring_rows, sizeof *p->rows);
    p->row_weights = arena_take(&a, (uint64_t)p->ring_rows, sizeof(int32_t));
    p->result = arena_take(&a, channels * pitch, sizeof(int32_t));
    p->out.values = arena_take(&a, pitch, sizeof(int32_t));
    p->out.stored = arena_take(&a, channels, sizeof *p->out.stored);
    return arena_size(&a);
}

static void tabulate_columns(pipeline *p, int32_t format) {
    column_taps *taps = &p->columns;
    sampler s = edgecnn_sampler(p->interpolation, p->at.x, false);
    taps->channels = MIN(p->channels, channels_of(format));
    taps->step = taps->channels == 1 ? 1 : bytes_of(format);
    memset(taps->offsets, 0, (size_t)taps->pitch * sizeof(int32_t));
    memset(taps->weights, 0, (size_t)taps->pitch * (size_t)taps->count * sizeof(int32_t));
    p->left = p->right = taps->used = 0;
    for (int32_t x = 0; x < p->at.x.shown; x++) {
        int32_t first, *weights = taps->weights + tap_index(x, taps->count);
        const int32_t count = edgecnn_next_taps(&s, &first, weights, MAX_LANES);
        first += p->x;
        if (x == 0)
            p->left = first & ~1;
        taps->used = MAX(taps->used, count);
        p->right = MAX(p->right, first + count);
        taps->offsets[x] = (first - p->left) * taps->step;
    }
    memset(p->line, 0, p->line_size);
    if (p->channels == 1)
        memset(p->grey, 0, p->line_size / 4);
}

/* The pixels of one row from `left` on, as the taps describe them. */
static const uint8_t *read_line(const pipeline *p, const picture *from, int32_t y) {
    const size_t bytes = (size_t)bytes_of(from->format), count = (size_t)(p->right - p->left);
    const uint8_t *pixels = p->line;
    if (from->matrix)
        p->kernels->from_yuv(from, y, p->left, p->right, p->line);
    else if (is_565(from->format))
        edgecnn_from_565(from, y, p->left, p->right, p->line);
    else
        pixels = from->planes[0] + (size_t)y * from->strides[0] + (size_t)p->left * bytes;
    if (p->columns.channels < channels_of(from->format)) {
        p->kernels->to_grey(pixels, from->format, (int32_t)count, p->grey);
        return p->grey;
    }
    /* The kernels read past the last tap, and may do so only within the frame's own pixels. */
    const bool packed = from->strides[0] == (size_t)from->width * bytes && y + 1 < from->height;
    const int32_t spare = from->width - p->right + (packed ? from->width : 0);
    if (pixels == p->line || spare >= p->columns.count + 8)
        return pixels;
    return memcpy(p->line, pixels, count * bytes);
}

/* Each source row is resized across only once. `unread` is the first that has not been. */
static void resize_row(const pipeline *p, const picture *from, int32_t first, int32_t count,
                       int32_t *unread) {
    const int32_t length = p->columns.channels * p->columns.pitch;
    for (int32_t t = 0; t < count; t++) {
        int32_t *row = p->ring + (size_t)((first + t) % p->ring_rows) * (size_t)length;
        if (first + t >= *unread) {
            p->kernels->resize_across(&p->columns, read_line(p, from, first + t), row);
            *unread = first + t + 1;
        }
        p->rows[t] = row;
    }
    p->kernels->resize_down(p->columns.kind, p->rows, p->row_weights, count, length, p->result);
}

static void sweep(const pipeline *p, const picture *from) {
    const size_t width = (size_t)p->input->width;
    const bool swapped = is_bgr(from->format) != is_bgr(p->input->format);
    const int32_t *levels[3];
    for (int32_t c = 0; c < 3; c++)
        levels[c] = p->result + (p->columns.channels == 1 ? 0
                                 : swapped                ? 2 - c
                                                          : c) *
                                    p->columns.pitch;
    sampler s = edgecnn_sampler(p->interpolation, p->at.y, true);
    int32_t unread = 0;
    size_t unwritten = 0;
    for (int32_t y = 0; y < p->at.y.shown; y++) {
        int32_t first;
        const int32_t count = edgecnn_next_taps(&s, &first, p->row_weights, 1);
        first += p->y;
        if (is_deep(from->format)) {
            const uint8_t *start = from->planes[0] + (size_t)first * from->strides[0];
            start += p->left * bytes_of(from->format);
            edgecnn_resize_deep(&p->columns, from, start, p->row_weights, count, p->result);
        } else
            resize_row(p, from, first, count, &unread);

        const size_t pixel = (size_t)(p->at.y.start + y) * width + (size_t)p->at.x.start;
        edgecnn_put_padding(&p->out, unwritten, pixel - unwritten);
        edgecnn_put_levels(&p->out, pixel, levels, p->at.x.shown);
        unwritten = pixel + (size_t)p->at.x.shown;
    }
    edgecnn_put_padding(&p->out, unwritten, width * (size_t)p->input->height - unwritten);
}

size_t edgecnn_preprocess_scratch(const edgecnn_input *input, int32_t frame_width,
                                  int32_t frame_height) {
    pipeline p;
    return plan(&p, input, frame_width, frame_height, NULL);
}

static edgecnn_status preprocess(const edgecnn_input *input, const picture *from,
                                 const edgecnn_region *region, void *tensor, size_t tensor_size,
                                 void *scratch, size_t scratch_size) {
    pipeline p;
    const edgecnn_region r = region ? *region : (edgecnn_region){0, 0, from->width, from->height};
    if (!is_inside(&r, from->width, from->height))
        return EDGECNN_BAD_ARGUMENT;
    const size_t needed = plan(&p, input, r.width, r.height, NULL);
    if (!needed || !tensor || !scratch)
        return EDGECNN_BAD_ARGUMENT;
    const uint64_t pixels = (uint64_t)input->width * (uint64_t)input->height;
    if (tensor_size != pixels * (uint64_t)p.channels * element_size(input->type))
        return EDGECNN_WRONG_SIZE;
    if (scratch_size < needed)
        return EDGECNN_SMALL_SCRATCH;

    plan(&p, input, r.width, r.height, scratch);
    p.x = r.x;
    p.y = r.y;
    tabulate_columns(&p, from->format);
    p.out.input = input;
    p.out.kernels = p.kernels;
    p.out.tensor = tensor;
    p.out.channels = p.channels;
    p.out.pitch = p.columns.pitch;
    p.out.kind = is_deep(from->format) ? FLOATING : p.columns.kind;
    edgecnn_tabulate_levels(&p.out);
    sweep(&p, from);
    return EDGECNN_OK;
}

edgecnn_status edgecnn_preprocess_region(const edgecnn_input *input, const edgecnn_frame *frame,
                                         const edgecnn_region *region, void *tensor,
                                         size_t tensor_size, void *scratch, size_t scratch_size) {
    picture from;
    if (!edgecnn_frame_picture(frame, &from))
        return EDGECNN_BAD_ARGUMENT;
    return preprocess(input, &from, region, tensor, tensor_size, scratch, scratch_size);
}

edgecnn_status edgecnn_preprocess_yuv_region(const edgecnn_input *input, const edgecnn_yuv *frame,
                                             const edgecnn_region *region, void *tensor,
                                             size_t tensor_size, void *scratch,
                                             size_t scratch_size) {
    picture from;
    if (!edgecnn_yuv_picture(frame, &from))
        return EDGECNN_BAD_ARGUMENT;
    return preprocess(input, &from, region, tensor, tensor_size, scratch, scratch_size);
}

edgecnn_status edgecnn_preprocess(const edgecnn_input *input, const edgecnn_frame *frame,
                                  void *tensor, size_t tensor_size, void *scratch,
                                  size_t scratch_size) {
    return edgecnn_preprocess_region(input, frame, NULL, tensor, tensor_size, scratch,
                                     scratch_size);
}

edgecnn_status edgecnn_preprocess_yuv(const edgecnn_input *input, const edgecnn_yuv *frame,
                                      void *tensor, size_t tensor_size, void *scratch,
                                      size_t scratch_size) {
    return edgecnn_preprocess_yuv_region(input, frame, NULL, tensor, tensor_size, scratch,
                                         scratch_size);
}
