/* Converting one row of a frame. For YUV, each lane is two pixels, which share their U and V. */

/* Pillow's weights. Compilers vectorise this loop well by themselves. */
SPECIALISED void grey_of(const uint8_t *restrict pixels, int32_t first, int step, int32_t count,
                         uint8_t *restrict grey) {
    const int32_t last = 7471 + 19595 - first;
    for (int32_t x = 0; x < count; x++, pixels += step)
        grey[x] =
            (uint8_t)((first * pixels[0] + 38470 * pixels[1] + last * pixels[2] + 0x8000) >> 16);
}

static void to_grey(const uint8_t *pixels, int32_t format, int32_t count, uint8_t *grey) {
    const int32_t first = is_bgr(format) ? 7471 : 19595;
    if (bytes_of(format) == 3)
        grey_of(pixels, first, 3, count, grey);
    else
        grey_of(pixels, first, 4, count, grey);
}

static inline vi byte_of(vi v, int index) { return i_and(i_shift(v, 8 * index), i_all(255)); }

/* From pixel `x` of these rows, which is even. */
SPECIALISED void convert_pairs(const uint8_t *const rows[3], int32_t x, int32_t format,
                               yuv_matrix m, uint8_t *to) {
    const vi luma =
        format == EDGECNN_YUYV ? load_words(rows[0] + 2 * x, 4) : load_words(rows[0] + x, 2);
    vi u = byte_of(luma, 1), v = byte_of(luma, 3);
    if (format == EDGECNN_NV12) {
        const vi both = load_words(rows[1] + x, 2);
        u = byte_of(both, 0), v = i_shift(both, 8);
    } else if (format == EDGECNN_I420)
        u = load_words(rows[1] + x / 2, 1), v = load_words(rows[2] + x / 2, 1);
    u = i_sub(u, i_all(128)), v = i_sub(v, i_all(128));

    const vi tints[3] = {i_mul(v, i_all(m.red_v)),
                         i_add(i_mul(u, i_all(m.green_u)), i_mul(v, i_all(m.green_v))),
                         i_mul(u, i_all(m.blue_u))};
    const vi start = i_all((1 << (YUV_BITS - 1)) - m.black * m.y);
    vi colours[2][3];
    UNROLLED
    for (int k = 0; k < 2; k++) {
        const vi y = i_max(byte_of(luma, format == EDGECNN_YUYV ? 2 * k : k), i_all(m.black));
        const vi grey = i_add(i_mul(y, i_all(m.y)), start);
        UNROLLED
        for (int c = 0; c < 3; c++)
            colours[k][c] = i_shift(i_add(grey, tints[c]), YUV_BITS);
    }
    store_pixel_pairs(to, colours[0], colours[1]);
}

SPECIALISED void convert_row(const picture *from, int32_t y, int32_t left, int32_t right,
                             uint8_t *to, int32_t format) {
    const int planes = format == EDGECNN_YUYV ? 1 : format == EDGECNN_NV12 ? 2 : 3;
    const yuv_matrix m = *from->matrix;
    const uint8_t *rows[3] = {NULL, NULL, NULL};
    for (int i = 0; i < planes; i++)
        rows[i] = from->planes[i] + (size_t)(i ? y / 2 : y) * from->strides[i];
    int32_t x = left;
    for (; x < right && x + 2 * LANES <= from->width; x += 2 * LANES, to += 8 * LANES)
        convert_pairs(rows, x, format, m, to);
    if (x >= right)
        return;

    /* The row ends within a vector. */
    uint8_t rest[3][4 * LANES] = {{0}};
    const int32_t pixels = from->width - x, pairs = (pixels + 1) / 2;
    for (int i = 0; i < planes; i++) {
        const int32_t bytes = format == EDGECNN_YUYV ? 4 : i && format == EDGECNN_I420 ? 1 : 2;
        const int32_t count = i || format == EDGECNN_YUYV ? pairs * bytes : pixels;
        memcpy(rest[i], rows[i] + x / 2 * bytes, (size_t)count);
        rows[i] = rest[i];
    }
    convert_pairs(rows, 0, format, m, to);
}

static void from_yuv(const picture *from, int32_t y, int32_t left, int32_t right, uint8_t *to) {
    if (from->format == EDGECNN_NV12)
        convert_row(from, y, left, right, to, EDGECNN_NV12);
    else if (from->format == EDGECNN_I420)
        convert_row(from, y, left, right, to, EDGECNN_I420);
    else
        convert_row(from, y, left, right, to, EDGECNN_YUYV);
}
