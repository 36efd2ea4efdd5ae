/* Every rounding here follows the training code's: one pixel off shifts the whole picture. */
#include "placement.h"

#define MAX_SCALED 0x1p30

/* Half to even, like Python's round(). */
static double nearest(double value) {
    const int64_t whole = (int64_t)value;
    const double rest = value - (double)whole;
    return (double)(whole + (rest > 0.5 || (rest == 0.5 && whole % 2)));
}

/* timm's evaluation transform, which rounds one way for square inputs and another for the rest. */
static void cover(const edgecnn_input *input, double size[2]) {
    const double width = (int32_t)(input->width / input->crop_fraction);
    const double height = (int32_t)(input->height / input->crop_fraction);
    const double shorter = MIN(size[0], size[1]), ratio = MIN(size[0] / width, size[1] / height);
    for (int i = 0; i < 2; i++)
        size[i] = width == height ? (double)(int64_t)(width * size[i] / shorter)
                                  : nearest(size[i] / ratio);
}

static void fit(const edgecnn_input *input, double size[2]) {
    const double ratio = MIN(input->width / size[0], input->height / size[1]);
    for (int i = 0; i < 2; i++)
        size[i] = nearest(size[i] * ratio);
}

static span centred(int32_t source, double size, int32_t target) {
    span s;
    s.source = source;
    s.scaled = MAX((int32_t)size, 1);
    s.offset =
        s.scaled <= target ? (target - s.scaled) / 2 : -(int32_t)nearest((s.scaled - target) / 2.0);
    s.start = MAX(s.offset, 0);
    s.shown = MIN(s.scaled, target);
    return s;
}

bool edgecnn_place(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                   placement *result) {
    if (!input || !is_side(input->width) || !is_side(input->height) || !is_side(frame_width) ||
        !is_side(frame_height))
        return false;
    double size[2] = {frame_width, frame_height};
    switch (input->resize) {
    case EDGECNN_STRETCH:
        size[0] = input->width;
        size[1] = input->height;
        break;
    case EDGECNN_CROP:
        if (!(input->crop_fraction >= 1.0 / 16 && input->crop_fraction <= 16) ||
            MIN(input->width, input->height) < input->crop_fraction)
            return false;
        cover(input, size);
        break;
    case EDGECNN_LETTERBOX:
        fit(input, size);
        break;
    default:
        return false;
    }
    if (size[0] > MAX_SCALED || size[1] > MAX_SCALED)
        return false;
    result->x = centred(frame_width, size[0], input->width);
    result->y = centred(frame_height, size[1], input->height);
    return true;
}
