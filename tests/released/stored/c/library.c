/* Uses what edgecnn.h offers without a model: each constant, each member, NMS and the statuses. */
#include <edgecnn.h>
#include <stdio.h>
#include <stdlib.h>

#define SHOW(value) printf("%s %g\n", #value, (double)(value))

static void constants(void) {
    SHOW(EDGECNN_OK);
    SHOW(EDGECNN_BAD_ARGUMENT);
    SHOW(EDGECNN_SMALL_SCRATCH);
    SHOW(EDGECNN_WRONG_SIZE);
    SHOW(EDGECNN_RGB);
    SHOW(EDGECNN_BGR);
    SHOW(EDGECNN_GREY);
    SHOW(EDGECNN_STRETCH);
    SHOW(EDGECNN_CROP);
    SHOW(EDGECNN_LETTERBOX);
    SHOW(EDGECNN_NEAREST);
    SHOW(EDGECNN_BILINEAR);
    SHOW(EDGECNN_BICUBIC);
    SHOW(EDGECNN_OPENCV_LINEAR);
    SHOW(EDGECNN_DARKNET);
    SHOW(EDGECNN_NCHW);
    SHOW(EDGECNN_NHWC);
    SHOW(EDGECNN_FLOAT32);
    SHOW(EDGECNN_INT8);
    SHOW(EDGECNN_SCORES);
    SHOW(EDGECNN_LOGITS);
    SHOW(EDGECNN_YOLOV1);
    SHOW(EDGECNN_YOLOV1_DARKNET);
    SHOW(EDGECNN_YOLOV8);
}

/* Filled by name here, and by position in each model.h, so that neither may change. */
static const edgecnn_input input = {
    .width = 2, .height = 1, .format = EDGECNN_GREY, .resize = EDGECNN_STRETCH,
    .crop_fraction = 1, .interpolation = EDGECNN_NEAREST, .pad_value = 0, .pixel_scale = 0.5f,
    .mean = {1}, .std = {2}, .layout = EDGECNN_NHWC, .type = EDGECNN_INT8, .scale = 0.25f,
    .zero_point = -3};
static const edgecnn_output scores = {
    .head = EDGECNN_SCORES, .classes = 2, .type = EDGECNN_FLOAT32};
static const edgecnn_output grid = {
    .head = EDGECNN_YOLOV1, .classes = 2, .boxes = 1, .rows = 1, .columns = 1,
    .type = EDGECNN_INT8, .scale = 0.125f, .box_scale = 0.25f, .zero_point = 1};

static void preprocess(void *scratch, size_t size) {
    const uint8_t pixels[] = {10, 30};
    const edgecnn_frame frame = {
        .pixels = pixels, .width = 2, .height = 1, .stride = 2, .format = EDGECNN_GREY};
    int8_t tensor[2];
    SHOW(edgecnn_preprocess(&input, NULL, tensor, 2, scratch, size));
    SHOW(edgecnn_preprocess(&input, &frame, tensor, 2, scratch, 1));
    SHOW(edgecnn_preprocess(&input, &frame, tensor, 1, scratch, size));
    SHOW(edgecnn_preprocess(&input, &frame, tensor, 2, scratch, size));
    printf("%d %d\n", tensor[0], tensor[1]);
}

static void decode(void *scratch, size_t size) {
    const float values[] = {0.25f, 0.75f};
    edgecnn_prediction p;
    size_t found;
    SHOW(edgecnn_classify(&scores, values, sizeof values, &p, 1, &found));
    printf("%zu: %d %g\n", found, (int)p.index, p.score);

    const int8_t cell[] = {3, 3, 4, 3, 9, 5, 7};
    edgecnn_detection d[2];
    SHOW(edgecnn_detect_scratch(&scores));
    for (int32_t agnostic = 0; agnostic < 2; agnostic++) {
        const edgecnn_detect_options options = {
            .iou_threshold = 0.5, .score_threshold = 0.25f, .class_agnostic = agnostic};
        if (edgecnn_detect(&input, 64, 32, &grid, cell, 7, &options, d, 2, &found, scratch, size))
            exit(1);
        printf("%zu: %d %g at %g %g %g %g\n", found, (int)d->index, d->score, d->box.x1, d->box.y1,
               d->box.x2, d->box.y2);
    }
}

static void nms(void *scratch) {
    const edgecnn_box boxes[] = {{10, 10, 50, 50}, {12, 14, 52, 54}, {100, 100, 140, 140}};
    const float ranks[] = {0.9f, 0.8f, 0.85f};
    const int32_t classes[] = {0, 1, 0};
    const size_t size = edgecnn_nms_scratch(3);
    int32_t kept[3];
    size_t found;
    SHOW(edgecnn_iou(boxes[0], boxes[1]));
    SHOW(edgecnn_nms(boxes, ranks, NULL, 3, 0.5, 0, kept, 3, &found, scratch, size));
    printf("%zu: %d %d\n", found, (int)kept[0], (int)kept[1]);
    SHOW(edgecnn_nms(boxes, ranks, classes, 3, 0.5, 0, kept, 3, &found, scratch, size));
    printf("%zu: %d %d %d\n", found, (int)kept[0], (int)kept[1], (int)kept[2]);
}

int main(void) {
    static char scratch[1 << 16];
    constants();
    preprocess(scratch, sizeof scratch);
    decode(scratch, sizeof scratch);
    nms(scratch);
    const edgecnn_status status = EDGECNN_WRONG_SIZE;
    return !*edgecnn_status_text(status);
}
