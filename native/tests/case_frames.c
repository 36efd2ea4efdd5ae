/* A camera's frame must give the tensor of the same picture in RGB. */
#include "cases.h"

/* Exactly so many rows of random bytes, the last with no padding. */
static uint8_t *plane(size_t row, size_t rows, size_t stride) {
    const size_t size = stride * (rows - 1) + row;
    uint8_t *bytes = memory(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)noise(256);
    return bytes;
}

static void pixel_of(const edgecnn_yuv *f, size_t x, size_t y, uint8_t rgb[3]) {
    const uint8_t *row = f->planes[0] + y * f->strides[0];
    if (f->format >= EDGECNN_RGB565) {
        const int high = row[2 * x + (f->format == EDGECNN_RGB565)],
                  low = row[2 * x + (f->format != EDGECNN_RGB565)];
        rgb[0] = (uint8_t)((high & 0xf8) | high >> 5);
        rgb[1] = (uint8_t)(high << 5 | (low >> 5) << 2 | (high & 7) >> 1);
        rgb[2] = (uint8_t)(low << 3 | (low & 31) >> 2);
        return;
    }
    if (f->format >= EDGECNN_RGBA) {
        for (size_t c = 0; c < 3; c++)
            rgb[c] = row[4 * x + (f->format == EDGECNN_RGBA ? c : 2 - c)];
        return;
    }
    int luma, u, v;
    if (f->format == EDGECNN_YUYV)
        luma = row[2 * x], u = row[x / 2 * 4 + 1], v = row[x / 2 * 4 + 3];
    else {
        const uint8_t *chroma = f->planes[1] + y / 2 * f->strides[1];
        luma = row[x];
        if (f->format == EDGECNN_NV12)
            u = chroma[x / 2 * 2], v = chroma[x / 2 * 2 + 1];
        else
            u = chroma[x / 2], v = f->planes[2][y / 2 * f->strides[2] + x / 2];
    }
    const int32_t grey = (luma > 16 ? luma - 16 : 0) * 1220542 + (1 << 19);
    const int32_t sums[3] = {grey + 1673527 * (v - 128),
                             grey - 852492 * (v - 128) - 409993 * (u - 128),
                             grey + 2116026 * (u - 128)};
    for (int c = 0; c < 3; c++)
        rgb[c] = (uint8_t)(sums[c] < 0 ? 0 : sums[c] >> 28 ? 255 : sums[c] >> 20);
}

static edgecnn_yuv choose_frame(int apart) {
    edgecnn_yuv f = {{NULL}, {0}, 0, 0, 0, EDGECNN_BT601, 0};
    f.width = 1 + (int32_t)choose(4 << choose(6));
    f.height = 1 + (int32_t)choose(4 << choose(5));
    f.format = EDGECNN_NV12 + (int32_t)choose(apart ? 3 : 7);
    const size_t width = (size_t)f.width, height = (size_t)f.height, pairs = (width + 1) / 2;
    const size_t row = f.format >= EDGECNN_RGB565 ? 2 * width
                       : f.format >= EDGECNN_RGBA ? 4 * width
                       : f.format == EDGECNN_YUYV ? 4 * pairs
                                                  : width;
    const size_t chroma = f.format == EDGECNN_I420 ? pairs : 2 * pairs, half = (height + 1) / 2;
    const int planes = f.format == EDGECNN_NV12 ? 2 : f.format == EDGECNN_I420 ? 3 : 1;
    f.strides[0] = (planes == 2 && !apart ? chroma : row) + choose(2) * 5;
    if (apart || planes == 1) {
        f.planes[0] = plane(row, height, f.strides[0]);
        for (int i = 1; i < planes; i++) {
            f.strides[i] = chroma + choose(4);
            f.planes[i] = plane(chroma, half, f.strides[i]);
        }
        return f;
    }
    f.strides[1] = f.strides[2] = planes == 3 ? (f.strides[0] + 1) / 2 : f.strides[0];
    f.planes[0] = plane(
        f.strides[0] * height + f.strides[1] * ((size_t)(planes - 1) * half - 1) + chroma, 1, 0);
    f.planes[1] = f.planes[0] + f.strides[0] * height;
    f.planes[2] = planes == 3 ? f.planes[1] + f.strides[1] * half : NULL;
    return f;
}

void frame_case(void) {
    const edgecnn_input input = choose_input();
    const int apart = (int)choose(2);
    edgecnn_yuv f = choose_frame(apart);
    const size_t size = edgecnn_preprocess_scratch(&input, f.width, f.height);
    if (!size || size > 1 << 25 || 1.0 * input.width * input.height > 1 << 17)
        return;
    const size_t width = (size_t)f.width, pixels = width * (size_t)f.height;
    uint8_t *rgb = memory(3 * pixels);
    for (size_t i = 0; i < pixels; i++)
        pixel_of(&f, i % width, i / width, rgb + 3 * i);

    const size_t bytes = (size_t)(input.width * input.height) *
                         (input.format == EDGECNN_GREY ? 1 : 3) *
                         (input.type == EDGECNN_INT8 ? 1 : sizeof(float));
    void *got = memory(bytes), *wanted = memory(bytes), *scratch = unaligned_memory(size);
    const edgecnn_frame plain = {rgb, f.width, f.height, 3 * width, EDGECNN_RGB};
    const edgecnn_frame whole = {f.planes[0], f.width, f.height, f.strides[0], f.format};
    CHECK(!(apart ? edgecnn_preprocess_yuv(&input, &f, got, bytes, scratch, size)
                  : edgecnn_preprocess(&input, &whole, got, bytes, scratch, size)));
    CHECK(!edgecnn_preprocess(&input, &plain, wanted, bytes, scratch, size));
    CHECK(!memcmp(got, wanted, bytes));
    if (!apart)
        return;
    f.matrix = EDGECNN_BT601 + (int32_t)choose(2);
    f.full_range = (int32_t)choose(2);
    CHECK(!edgecnn_preprocess_yuv(&input, &f, got, bytes, scratch, size));
    record(got, bytes);
    f.strides[0] = width - 1;
    CHECK(edgecnn_preprocess_yuv(&input, &f, got, bytes, scratch, size) == EDGECNN_BAD_ARGUMENT);
}
