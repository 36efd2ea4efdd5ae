/* What edgecnn.h promises, on cases small enough to work out by hand. */
#include "check.h"

static unsigned char scratch[1 << 16];

/* The kept indices as digits, so that a whole result fits in one comparison. */
static bool keeps(const char *expected, const edgecnn_box *boxes, const float *scores,
                  const int32_t *classes, size_t count, double iou, float least, size_t capacity) {
    int32_t kept[9];
    char digits[10] = "";
    size_t found;
    CHECK(edgecnn_nms(boxes, scores, classes, count, iou, least, kept, capacity, &found, scratch,
                      sizeof scratch) == EDGECNN_OK);
    for (size_t i = 0; i < found; i++)
        digits[i] = (char)('0' + kept[i]);
    return strcmp(digits, expected) == 0;
}

static void nms_rules(void) {
    const edgecnn_box boxes[] = {{10, 10, 50, 50},
                                 {12, 14, 52, 54},
                                 {14, 17, 54, 57},
                                 {100, 100, 140, 140},
                                 {104, 105, 144, 145}};
    const float scores[] = {0.9f, 0.8f, 0.6f, 0.85f, 0.7f}, equal[] = {1, 1, 1, 1, 1};
    const int32_t classes[] = {999, -1, 999, 0, 0};
    CHECK(keeps("03", boxes, scores, NULL, 5, 0.5, -INFINITY, 9));
    CHECK(keeps("0342", boxes, scores, NULL, 5, 0.7, -INFINITY, 9));
    CHECK(keeps("034", boxes, scores, NULL, 5, 0.7, 0.7f, 9));
    CHECK(keeps("03", boxes, scores, NULL, 5, 0.7, 0, 2));
    CHECK(keeps("031", boxes, scores, classes, 5, 0.5, 0, 9));
    CHECK(keeps("03", boxes, equal, NULL, 5, 0.5, 0, 9));
    CHECK(keeps("", boxes, scores, NULL, 5, 0.5, 0, 0));
    CHECK(keeps("", NULL, NULL, NULL, 0, 0.5, 0, 9));

    const edgecnn_box half[] = {{0, 0, 2, 1}, {0, 0, 1, 1}};
    CHECK(edgecnn_iou(half[0], half[1]) == 0.5f);
    CHECK(keeps("01", half, scores, NULL, 2, 0.5, 0, 9));
    CHECK(keeps("0", half, scores, NULL, 2, 0.5 - 1e-12, 0, 9));

    const edgecnn_box chain[] = {{0, 0, 10, 1}, {3, 0, 13, 1}, {6, 0, 16, 1}};
    CHECK(keeps("02", chain, scores, NULL, 3, 0.5, 0, 9));
}

static void nms_on_odd_numbers(void) {
    const edgecnn_box unit = {0, 0, 1, 1}, same[] = {unit, unit, unit};
    const edgecnn_box odd[] = {{0, 0, NAN, 1}, {0, 0, INFINITY, 1}, {0, 0, 0, 1}, {1, 1, 0, 0}};
    const float falling[] = {3, 2, 1}, scores[] = {NAN, -INFINITY, INFINITY};
    for (size_t i = 0; i < COUNT(odd); i++) {
        const edgecnn_box boxes[] = {odd[i], unit, odd[i]};
        CHECK(edgecnn_iou(odd[i], unit) == 0 && edgecnn_iou(odd[i], odd[i]) == 0);
        CHECK(keeps("012", boxes, falling, NULL, 3, 0, 0, 9));
    }
    CHECK(keeps("1", same, scores, NULL, 2, 0.5, -INFINITY, 9));
    CHECK(keeps("21", same, scores, NULL, 3, 1, -INFINITY, 9));
}

static void nms_errors(void) {
    const edgecnn_box box = {0, 0, 1, 1};
    const float score = 1;
    const size_t size = edgecnn_nms_scratch(1);
    int32_t kept = -1;
    size_t found = 1;
#define NMS(boxes, count, iou, found, size)                                                        \
    edgecnn_nms(boxes, &score, NULL, count, iou, 0, &kept, 1, found, scratch, size)
    CHECK(NMS(&box, 1, 0.5, &found, size - 1) == EDGECNN_SMALL_SCRATCH && found == 0);
    CHECK(NMS(NULL, 1, 0.5, &found, size) == EDGECNN_BAD_ARGUMENT);
    CHECK(NMS(&box, 1, 0.5, NULL, size) == EDGECNN_BAD_ARGUMENT);
    CHECK(NMS(&box, 1, 50, &found, size) == EDGECNN_BAD_ARGUMENT);
    CHECK(NMS(&box, SIZE_MAX, 0.5, &found, size) == EDGECNN_BAD_ARGUMENT);
    CHECK(kept == -1 && edgecnn_nms_scratch(SIZE_MAX) == 0);
}

/* A 4x2 frame halves to 2x1, which lies on the middle row of 2x3. */
static const edgecnn_input letterbox = {2,
                                        3,
                                        EDGECNN_RGB,
                                        EDGECNN_LETTERBOX,
                                        1,
                                        EDGECNN_OPENCV_LINEAR,
                                        114,
                                        1,
                                        {0, 0, 14},
                                        {1, 2, 1},
                                        EDGECNN_NHWC,
                                        EDGECNN_INT8,
                                        2,
                                        -10};

static void preprocessing(void) {
    const uint8_t pixels[] = {0, 0, 255, 0, 0, 255, 20, 40, 60, 40, 80, 100, 7,
                              0, 0, 255, 0, 0, 255, 20, 40, 60, 40, 80, 100};
    edgecnn_frame frame = {pixels, 4, 2, 13, EDGECNN_BGR};
    const int8_t expected[] = {47, 18, 40, 47, 18, 40, 118, -10, -17,
                               30, 5,  -2, 47, 18, 40, 47,  18,  40};
    const size_t size = edgecnn_preprocess_scratch(&letterbox, 4, 2);
    int8_t tensor[18];
    CHECK(size <= sizeof scratch);
    CHECK(edgecnn_preprocess(&letterbox, &frame, tensor, 18, scratch, size) == EDGECNN_OK);
    CHECK(memcmp(tensor, expected, 18) == 0);

    CHECK(edgecnn_preprocess(&letterbox, &frame, tensor, 17, scratch, size) == EDGECNN_WRONG_SIZE);
    CHECK(edgecnn_preprocess(&letterbox, &frame, tensor, 18, scratch, size - 1) ==
          EDGECNN_SMALL_SCRATCH);
    CHECK(edgecnn_preprocess(NULL, &frame, tensor, 18, scratch, size) == EDGECNN_BAD_ARGUMENT);
    frame.stride = 11;
    CHECK(edgecnn_preprocess(&letterbox, &frame, tensor, 18, scratch, size) ==
          EDGECNN_BAD_ARGUMENT);
    CHECK(edgecnn_preprocess_scratch(&letterbox, 65536, 2) == 0);
}

/* ARMv7's NEON would take these for zero. */
static void subnormal_values(void) {
    edgecnn_input input = letterbox;
    input.width = input.height = 1;
    input.format = EDGECNN_GREY;
    input.type = EDGECNN_FLOAT32;
    input.pixel_scale = 0x1p-140f;
    input.mean[0] = 0x1p-140f;
    input.std[0] = 0x1p-140f;
    const uint8_t pixel = 3;
    const edgecnn_frame frame = {&pixel, 1, 1, 1, EDGECNN_GREY};
    float value;
    CHECK(edgecnn_preprocess(&input, &frame, &value, 4, scratch, sizeof scratch) == EDGECNN_OK);
    CHECK(value == 2);
}

static void classifying(void) {
    edgecnn_output output = {EDGECNN_LOGITS, 4, 0, 0, 0, EDGECNN_FLOAT32, 0, 0, 0};
    const float logits[] = {1000, NAN, 1000 + logf(2), 1000};
    edgecnn_prediction best[4];
    size_t found;
    CHECK(edgecnn_classify(&output, logits, sizeof logits, best, 4, &found) == EDGECNN_OK);
    CHECK(found == 3 && best[0].index == 2 && best[1].index == 0 && best[2].index == 3);
    CHECK(fabsf(best[0].score - 0.5f) < 1e-4f && fabsf(best[2].score - 0.25f) < 1e-4f);
    CHECK(edgecnn_classify(&output, logits, 4, best, 4, &found) == EDGECNN_WRONG_SIZE && !found);
    output.head = EDGECNN_YOLOV8;
    CHECK(edgecnn_classify(&output, logits, sizeof logits, best, 4, &found) ==
          EDGECNN_BAD_ARGUMENT);
}

static void detecting(void) {
    edgecnn_output output = {EDGECNN_YOLOV8, 2, 3, 0, 0, EDGECNN_INT8, 0.125f, 0.25f, 0};
    const int8_t tensor[6][3] = {{4, 4, 4}, {6, 6, 6}, {4, 4, 4}, {8, 8, 8}, {2, 0, 1}, {1, 7, 1}};
    edgecnn_detect_options options = {0.5, 0.25f, 0};
    const size_t size = edgecnn_detect_scratch(&output);
    edgecnn_detection best[3];
    size_t found;
#define DETECT(bytes, size)                                                                        \
    edgecnn_detect(&letterbox, 4, 2, &output, tensor, bytes, &options, best, 3, &found, scratch,   \
                   size)
    CHECK(DETECT(18, size) == EDGECNN_OK && found == 2);
    CHECK(best[0].index == 1 && best[0].score == 0.875f && best[1].index == 0);
    CHECK(best[0].box.x1 == 1 && best[0].box.y1 == 0 && best[0].box.x2 == 3 && best[0].box.y2 == 2);
    options.class_agnostic = 1;
    CHECK(DETECT(18, size) == EDGECNN_OK && found == 1);
    CHECK(DETECT(18, size - 1) == EDGECNN_SMALL_SCRATCH && found == 0);
    CHECK(DETECT(72, size) == EDGECNN_WRONG_SIZE);
    output.scale = 2e38f; /* at which 2 and 7 would be the same infinity */
    CHECK(DETECT(18, size) == EDGECNN_BAD_ARGUMENT);
    output.scale = 1;
    output.head = EDGECNN_SCORES;
    CHECK(DETECT(18, size) == EDGECNN_BAD_ARGUMENT && edgecnn_detect_scratch(&output) == 0);
}

static void status_texts(void) {
    for (edgecnn_status status = EDGECNN_OK; status <= EDGECNN_WRONG_SIZE; status++)
        CHECK(strcmp(edgecnn_status_text(status), edgecnn_status_text(-1)) != 0);
}

int main(void) {
    nms_rules();
    nms_on_odd_numbers();
    nms_errors();
    preprocessing();
    subnormal_values();
    classifying();
    detecting();
    status_texts();
    return 0;
}
