/* A frame in any format, as planes, and reading its rows. */
#ifndef EDGECNN_PICTURE_H
#define EDGECNN_PICTURE_H

#include "common.h"

#define YUV_BITS 20

/* What a step of Y above black, and one of U or V, adds to each colour. */
typedef struct {
    int32_t black, y, red_v, green_u, green_v, blue_u;
} yuv_matrix;

typedef struct {
    const uint8_t *planes[3];
    size_t strides[3];
    int32_t width, height, format;
    const yuv_matrix *matrix; /* NULL unless it is YUV */
} picture;

/* Each is false if the frame is not valid. */
bool edgecnn_frame_picture(const edgecnn_frame *frame, picture *result);
bool edgecnn_yuv_picture(const edgecnn_yuv *frame, picture *result);

static inline bool is_deep(int32_t format) {
    return format == EDGECNN_GREY16 || format == EDGECNN_GREY_FLOAT;
}

static inline bool is_bgr(int32_t format) {
    return format == EDGECNN_BGR || format == EDGECNN_BGRA;
}

static inline bool is_565(int32_t format) { return format >= EDGECNN_RGB565; }

/* Writes the pixels of row y from `left` up to `right`. */
void edgecnn_from_565(const picture *from, int32_t y, int32_t left, int32_t right, uint8_t *to);

static inline int32_t channels_of(int32_t format) {
    return format == EDGECNN_GREY || is_deep(format) ? 1 : 3;
}

/* Of one pixel. YUV and 565 are read as red, green, blue and a fourth byte. */
static inline int32_t bytes_of(int32_t format) {
    return format == EDGECNN_GREY16 ? 2 : format <= EDGECNN_GREY ? channels_of(format) : 4;
}

#endif
