/* The two passes of a resize, each lane one output pixel. Rows are padded to whole vectors. */

static inline vi round_pillow(vi sum) {
    const vi level = i_shift(i_add(sum, i_all(1 << (PILLOW_BITS - 1))), PILLOW_BITS);
    return i_min(i_max(level, i_all(0)), i_all(255));
}

static inline vi blend_floats(vf a, vi weight_a, vf b, vi weight_b) {
    return f_bits(f_add(f_mul(a, f_from_bits(weight_a)), f_mul(b, f_from_bits(weight_b))));
}

SPECIALISED void across(const column_taps *taps, const uint8_t *pixels, int32_t *planes,
                        arithmetic kind, int step) {
    const int channels = MIN(step, 3);
    const int32_t pitch = taps->pitch, count = kind == PILLOW ? taps->count : 2;
    const int32_t used = kind == PILLOW ? taps->used : 2;
    const int32_t *offsets = taps->offsets, *weights = taps->weights;
    for (int32_t x = 0; x < pitch; x += LANES) {
        const int32_t *w = weights + tap_index(x, count);
        vi sums[3] = {i_all(0), i_all(0), i_all(0)};
        for (int32_t t = 0; t < used; t += 2, w += 2 * MAX_LANES) {
            const vi first = i_load(w), second = i_load(w + MAX_LANES);
            vi p[7];
            load_bytes(pixels + t * step, offsets + x, step + channels, p);
            UNROLLED
            for (int c = 0; c < channels; c++) {
                const vi a = p[c], b = p[step + c];
                if (kind == FLOATING)
                    sums[c] = blend_floats(i_to_float(a), first, i_to_float(b), second);
                else if (kind == OPENCV)
                    sums[c] = i_add(i_mul_short(a, first), i_mul_short(b, second));
                else
                    sums[c] = i_add(sums[c], i_add(i_mul(a, first), i_mul(b, second)));
            }
        }
        UNROLLED
        for (int c = 0; c < channels; c++) {
            if (kind != FLOATING)
                sums[c] = kind == PILLOW ? round_pillow(sums[c]) : i_shift(sums[c], 4);
            i_store(planes + c * pitch + x, sums[c]);
        }
    }
}

SPECIALISED void across_in(const column_taps *taps, const uint8_t *pixels, int32_t *planes,
                           arithmetic kind) {
    if (taps->step == 4)
        across(taps, pixels, planes, kind, 4);
    else if (taps->step == 3)
        across(taps, pixels, planes, kind, 3);
    else
        across(taps, pixels, planes, kind, 1);
}

/* Each column is one pixel of the frame, in the units that OpenCV's weights would leave it in. */
static void pick(const column_taps *taps, const uint8_t *pixels, int32_t *planes) {
    const int32_t pitch = taps->pitch, *offsets = taps->offsets;
    for (int32_t x = 0; x < pitch; x += LANES) {
        vi p[3];
        load_bytes(pixels, offsets + x, 3, p);
        UNROLLED
        for (int c = 0; c < 3; c++)
            i_store(planes + c * pitch + x, i_mul_short(p[c], i_all(1 << (OPENCV_BITS - 4))));
    }
}

static void resize_across(const column_taps *taps, const uint8_t *pixels, int32_t *planes) {
    if (taps->kind == PILLOW)
        across_in(taps, pixels, planes, PILLOW);
    else if (taps->kind == OPENCV && taps->used == 1 && taps->channels == 3)
        pick(taps, pixels, planes);
    else if (taps->kind == OPENCV)
        across_in(taps, pixels, planes, OPENCV);
    else
        across_in(taps, pixels, planes, FLOATING);
}

static void down_pillow(const int32_t *const *rows, const int32_t *weights, int32_t count,
                        int32_t length, int32_t *result) {
    for (int32_t x = 0; x < length; x += 2 * LANES) {
        vi left = i_all(0), right = i_all(0);
        for (int32_t t = 0; t < count; t++) {
            left = i_add(left, i_mul(i_load(rows[t] + x), i_all(weights[t])));
            right = i_add(right, i_mul(i_load(rows[t] + x + LANES), i_all(weights[t])));
        }
        i_store(result + x, round_pillow(left));
        i_store(result + x + LANES, round_pillow(right));
    }
}

static void resize_down(arithmetic kind, const int32_t *const *rows, const int32_t *weights,
                        int32_t count, int32_t length, int32_t *result) {
    if (kind == PILLOW) {
        down_pillow(rows, weights, count, length, result);
        return;
    }
    const int32_t *upper = rows[0], *lower = rows[count - 1];
    const vi first = i_all(weights[0]), second = i_all(weights[1]);
    if (kind == OPENCV && weights[1] == 0)
        for (int32_t x = 0; x < length; x += LANES)
            i_store(result + x, i_shift(i_add(i_load(upper + x), i_all(64)), 7));
    else if (kind == OPENCV)
        for (int32_t x = 0; x < length; x += LANES) {
            const vi a = i_shift(i_mul_short(i_load(upper + x), first), 16);
            const vi b = i_shift(i_mul_short(i_load(lower + x), second), 16);
            i_store(result + x, i_shift(i_add(i_add(a, b), i_all(2)), 2));
        }
    else
        for (int32_t x = 0; x < length; x += LANES) {
            const vf a = f_from_bits(i_load(upper + x)), b = f_from_bits(i_load(lower + x));
            i_store(result + x, blend_floats(a, first, b, second));
        }
}

static void normalise(const edgecnn_input *input, int32_t channel, arithmetic kind,
                      const int32_t *levels, int32_t length, int32_t *values) {
    const bool bytes = input->type == EDGECNN_UINT8, quantised = input->type != EDGECNN_FLOAT32;
    const vf gain = f_all(input->pixel_scale), scale = f_all(bytes ? 1 : input->scale);
    const vf mean = f_all(input->mean[channel]), std = f_all(input->std[channel]);
    const vi zero_point = i_all(bytes ? 0 : input->zero_point);
    const vi least = i_all(bytes ? 0 : -128), most = i_all(bytes ? 255 : 127);
    /* Floats of this size have no fraction, so adding it rounds half to even. */
    const vf rounder = f_all(0x1.8p23f);
    for (int32_t x = 0; x < length; x += LANES) {
        const vi bits = i_load(levels + x);
        const vf level = kind == FLOATING ? f_from_bits(bits) : i_to_float(bits);
        const vf real = f_div(f_mul_sub(level, gain, mean), std);
        vi value = f_bits(real);
        if (quantised) {
            const vf steps = f_min(f_max(f_div(real, scale), f_all(-256)), f_all(256));
            value = i_add(i_sub(f_bits(f_add(steps, rounder)), f_bits(rounder)), zero_point);
            value = i_min(i_max(value, least), most);
        }
        i_store(values + x, value);
    }
}

static void quantise(const ramp ramps[3], const int32_t *const levels[3], int32_t length,
                     int8_t *to) {
    const int32_t *const rows[3] = {levels[0], levels[1], levels[2]};
    const ramp r[3] = {ramps[0], ramps[1], ramps[2]};
    for (int32_t x = 0; x < length; x += LANES, to += 3 * LANES) {
        vi values[3];
        UNROLLED
        for (int c = 0; c < 3; c++)
            values[c] = i_shift(
                i_add(i_mul(i_load(rows[c] + x), i_all(r[c].gain)), i_all(r[c].offset)), RAMP_BITS);
        store_triples(to, values);
    }
}
