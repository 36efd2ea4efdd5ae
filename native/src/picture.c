#include "picture.h"

#define FIXED(x) ((int32_t)((x) * (1 << YUV_BITS)))

/* Each in limited range, and then in full. The first has OpenCV's roundings. */
static const yuv_matrix matrices[2][2] = {
    {{16, 1220542, 1673527, -409993, -852492, 2116026},
     {0, FIXED(1), FIXED(1.402), FIXED(-0.344136), FIXED(-0.714136), FIXED(1.772)}},
    {{16, FIXED(1.164384), FIXED(1.792741), FIXED(-0.213249), FIXED(-0.532909), FIXED(2.112402)},
     {0, FIXED(1), FIXED(1.5748), FIXED(-0.187324), FIXED(-0.468124), FIXED(1.8556)}}};

static bool is_yuv(int32_t format) { return format >= EDGECNN_NV12 && format <= EDGECNN_YUYV; }

bool edgecnn_yuv_picture(const edgecnn_yuv *frame, picture *result) {
    if (!frame || !is_yuv(frame->format) || !is_side(frame->width) || !is_side(frame->height) ||
        (frame->matrix != EDGECNN_BT601 && frame->matrix != EDGECNN_BT709))
        return false;
    const size_t width = (size_t)frame->width, pairs = (width + 1) / 2;
    const size_t rows[3][3] = {{width, 2 * pairs, 0}, {width, pairs, pairs}, {4 * pairs, 0, 0}};
    for (int i = 0; i < 3; i++) {
        const size_t row = rows[frame->format - EDGECNN_NV12][i];
        if (row && (!frame->planes[i] || frame->strides[i] < row))
            return false;
        result->planes[i] = frame->planes[i];
        result->strides[i] = frame->strides[i];
    }
    result->width = frame->width;
    result->height = frame->height;
    result->format = frame->format;
    result->matrix = &matrices[frame->matrix == EDGECNN_BT709][frame->full_range != 0];
    return true;
}

bool edgecnn_frame_picture(const edgecnn_frame *f, picture *result) {
    if (!f || !f->pixels || !is_side(f->width) || !is_side(f->height) || f->format < EDGECNN_RGB ||
        f->format > EDGECNN_RGB565_BE)
        return false;
    if (!is_yuv(f->format)) {
        *result = (picture){{f->pixels}, {f->stride}, f->width, f->height, f->format, NULL};
        return f->stride >= (size_t)(f->width * (is_565(f->format) ? 2 : bytes_of(f->format)));
    }
    edgecnn_yuv yuv = {{f->pixels}, {f->stride}, f->width, f->height, f->format, EDGECNN_BT601, 0};
    const size_t height = (size_t)f->height;
    if (f->format != EDGECNN_YUYV) {
        yuv.planes[1] = f->pixels + f->stride * height;
        yuv.strides[1] = yuv.strides[2] =
            f->format == EDGECNN_I420 ? (f->stride + 1) / 2 : f->stride;
    }
    if (f->format == EDGECNN_I420)
        yuv.planes[2] = yuv.planes[1] + yuv.strides[1] * ((height + 1) / 2);
    return edgecnn_yuv_picture(&yuv, result);
}

/* A colour's top bits are repeated below it, so that white stays white. */
void edgecnn_from_565(const picture *from, int32_t y, int32_t left, int32_t right, uint8_t *to) {
    const uint8_t *pixel = from->planes[0] + (size_t)y * from->strides[0] + 2 * (size_t)left;
    const int high = from->format == EDGECNN_RGB565;
    for (int32_t x = left; x < right; x++, pixel += 2, to += 4) {
        const unsigned bits = (unsigned)pixel[high] << 8 | pixel[!high];
        to[0] = (uint8_t)((bits >> 11) * 33 >> 2);
        to[1] = (uint8_t)((bits >> 5 & 63) * 65 >> 4);
        to[2] = (uint8_t)((bits & 31) * 33 >> 2);
    }
}
