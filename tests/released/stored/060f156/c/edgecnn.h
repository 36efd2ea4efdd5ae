/* edgecnn: camera frame to input tensor, and output tensor to answers.
 *
 * No function allocates, keeps state or does I/O, so any number of threads may call at once.
 * Where one needs working memory, the caller brings `scratch`: any address, at least as many bytes
 * as the matching *_scratch function gives, contents unimportant before and after. Other buffers
 * must be aligned for their type, and what is written must not overlap what is read. Sizes are in
 * bytes; counts and capacities are in elements.
 *
 * Portable C, AVX2 and NEON give the same bits, under IEEE 754's default rounding.
 *
 * Later versions only add constants and functions. These structs, values and signatures are final.
 */
#ifndef EDGECNN_H
#define EDGECNN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Enumerations are stored as int32_t, since compilers for microcontrollers vary an enum's size. */
typedef int32_t edgecnn_status;
enum {
    EDGECNN_OK = 0,
    EDGECNN_BAD_ARGUMENT = 1,  /* a null pointer, or a value outside its stated range */
    EDGECNN_SMALL_SCRATCH = 2, /* less scratch than the *_scratch function asks for */
    EDGECNN_WRONG_SIZE = 3,    /* the tensor's size is not the one that its description gives */
    /* Only edgecnn_model.h gives the rest. */
    EDGECNN_BAD_BUNDLE = 4,
    EDGECNN_NEWER_BUNDLE = 5,
    EDGECNN_NO_RUNTIME = 6,
    EDGECNN_RUNTIME_FAILED = 7,
    EDGECNN_WRONG_HEAD = 8,
    EDGECNN_NO_MEMORY = 9
};

/* A sentence for any status. On an error, *found is 0 and no other result is written. */
const char *edgecnn_status_text(edgecnn_status status);

/* ---- Boxes ---------------------------------------------------------------------------------- */

typedef struct {
    float x1, y1, x2, y2;
} edgecnn_box;

/* Intersection over union. It is 0 if either box is empty, inverted, or not finite in area. */
float edgecnn_iou(edgecnn_box a, edgecnn_box b);

/* 0 if count is above 2^24, the limit. */
size_t edgecnn_nms_scratch(size_t count);

/* Greedy non-maximum suppression. Writes the indices of the first `capacity` boxes that are kept,
 * best first, and how many those are.
 *
 * - Boxes that score at least score_threshold take part; -INFINITY admits all. A NaN score is
 *   dropped. Among equal scores the lower index comes first.
 * - A kept box suppresses those of its class whose IoU with it is above iou_threshold (0 to 1).
 *   With classes NULL, all are of one class. As in torchvision, the IoU is a float and the
 *   threshold a double.
 * - An array of no elements may be NULL.
 */
edgecnn_status edgecnn_nms(const edgecnn_box *boxes, const float *scores, const int32_t *classes,
                           size_t count, double iou_threshold, float score_threshold, int32_t *kept,
                           size_t capacity, size_t *found, void *scratch, size_t scratch_size);

/* ---- Frame to tensor ------------------------------------------------------------------------ */

enum { EDGECNN_RGB = 1, EDGECNN_BGR = 2, EDGECNN_GREY = 3 };
/* For frames alone, such as a thermal camera's: a uint16_t or a float per pixel, in the machine's
 * byte order. Values are resized without rounding, and one that is not finite counts as 0. */
enum { EDGECNN_GREY16 = 4, EDGECNN_GREY_FLOAT = 5 };
/* Also for frames alone. Here YUV is BT.601 in limited range, and its planes follow one another
 * with no gap. Two pixels in a row share a U and a V, and an odd last one has a whole pair's. */
enum {
    EDGECNN_NV12 = 6, /* Y, then for every two rows one of U and V in turn, at the same stride */
    EDGECNN_I420 = 7, /* Y, then the same rows as a plane of U and one of V, at half the stride */
    EDGECNN_YUYV = 8,
    EDGECNN_RGBA = 9, /* in these two, the fourth byte is ignored */
    EDGECNN_BGRA = 10,
    EDGECNN_RGB565 = 11,   /* 16 bits with red at the top, the low byte first */
    EDGECNN_RGB565_BE = 12 /* the high byte first, as many camera modules send it */
};

/* Otherwise one byte per channel. Every width and height here is from 1 to 65535. */
typedef struct {
    const uint8_t *pixels;
    int32_t width, height;
    size_t stride; /* from one row to the next; the last row needs no padding */
    int32_t format;
} edgecnn_frame;

enum { EDGECNN_BT601 = 1, EDGECNN_BT709 = 2 };

/* A YUV frame whose planes lie apart, or that has other colours. HD video is mostly BT.709. */
typedef struct {
    const uint8_t *planes[3]; /* NV12 uses two, and YUYV one */
    size_t strides[3];
    int32_t width, height;
    int32_t format, matrix;
    int32_t full_range; /* if not 0, black is 0 and white 255, and not 16 and 235 */
} edgecnn_yuv;

enum {
    EDGECNN_STRETCH = 1,
    EDGECNN_CROP = 2,     /* scale to cover size / crop_fraction, take the centre, as timm does */
    EDGECNN_LETTERBOX = 3 /* scale to fit, centre, and fill the rest with pad_value */
};
enum {
    EDGECNN_NEAREST = 1, /* these three are Pillow's, the width resized first */
    EDGECNN_BILINEAR = 2,
    EDGECNN_BICUBIC = 3,
    EDGECNN_OPENCV_LINEAR = 4, /* cv::INTER_LINEAR */
    EDGECNN_DARKNET = 5,       /* linear, corners aligned, not rounded to whole levels */
    EDGECNN_AREA = 6           /* the mean of the area that a pixel covers, as cv::INTER_AREA */
};
enum { EDGECNN_NCHW = 1, EDGECNN_NHWC = 2 };
enum { EDGECNN_FLOAT32 = 1, EDGECNN_INT8 = 2 };

/* A model's input; a bundle's header fills this in. The real value of a pixel's channel c, in the
 * model's order, is (pixel * pixel_scale - mean[c]) / std[c]. int8 stores real / scale, rounded
 * half to even, plus zero_point, saturated.
 */
typedef struct {
    int32_t width, height;
    int32_t format; /* the model's channels; colour becomes grey by ITU-R 601, as in Pillow */
    int32_t resize;
    double crop_fraction; /* from 1/16 to 16; read for EDGECNN_CROP only */
    int32_t interpolation;
    int32_t pad_value; /* 0 to 255 */
    float pixel_scale, mean[3], std[3];
    int32_t layout, type;
    float scale;        /* above 0, up to 2^32; this and zero_point are for EDGECNN_INT8 only */
    int32_t zero_point; /* -128 to 127 */
} edgecnn_input;

/* Enough for a frame of this size in any format. 0 if an argument is invalid. */
size_t edgecnn_preprocess_scratch(const edgecnn_input *input, int32_t frame_width,
                                  int32_t frame_height);

edgecnn_status edgecnn_preprocess(const edgecnn_input *input, const edgecnn_frame *frame,
                                  void *tensor, size_t tensor_size, void *scratch,
                                  size_t scratch_size);

/* Both give the tensor that converting the whole frame to RGB first would give. */
edgecnn_status edgecnn_preprocess_yuv(const edgecnn_input *input, const edgecnn_yuv *frame,
                                      void *tensor, size_t tensor_size, void *scratch,
                                      size_t scratch_size);

/* ---- Tensor to answers ---------------------------------------------------------------------- */

enum {
    EDGECNN_SCORES = 1, /* [classes] */
    EDGECNN_LOGITS = 2, /* [classes], still to go through a softmax */
    /* For each of rows x columns cells: boxes x (x, y, sqrt w, sqrt h, confidence), then classes.
     * Every pair of a box and a class is a candidate, and scores confidence x class. */
    EDGECNN_YOLOV1 = 3,
    /* The same in three blocks: [cells][classes], [cells][boxes], [cells][boxes][4]. */
    EDGECNN_YOLOV1_DARKNET = 4,
    /* [4 + classes][boxes]: centre and size in input pixels, then scores. Every box is a candidate
     * for its best class. */
    EDGECNN_YOLOV8 = 5,
    /* [boxes][5 + classes]: centre and size in input pixels, objectness, then scores. Every box is
     * a candidate for its best class, and scores objectness x class. */
    EDGECNN_YOLOV5 = 6,
    /* [4 + classes][boxes]: corners in input pixels, then scores. The answers are the 300 best
     * pairs of a box and a class, and none suppresses another. */
    EDGECNN_YOLO_END2END = 7
};

/* A model's output; a bundle's header fills this in. An int8 value q stands for
 * (q - zero_point) * scale, with box_scale for coordinates. A head has at most 2^24 classes or
 * candidates, and ignores the members that it has no use for.
 */
typedef struct {
    int32_t head;
    int32_t classes, boxes, rows, columns;
    int32_t type;
    float scale, box_scale; /* above 0, up to 2^32 */
    int32_t zero_point;     /* -128 to 127 */
} edgecnn_output;

typedef struct {
    int32_t index;
    float score;
} edgecnn_prediction;

/* The `capacity` best classes, best first; among equals the lower index. NaNs are left out. */
edgecnn_status edgecnn_classify(const edgecnn_output *output, const void *tensor,
                                size_t tensor_size, edgecnn_prediction *predictions,
                                size_t capacity, size_t *found);

typedef struct {
    double iou_threshold; /* both thresholds as in edgecnn_nms */
    float score_threshold;
    int32_t class_agnostic; /* if not 0, a box suppresses those of other classes too */
} edgecnn_detect_options;

typedef struct {
    edgecnn_box box; /* in the frame's pixels, clipped to the frame */
    int32_t index;   /* of the class */
    float score;
} edgecnn_detection;

/* 0 if `output` is not a valid detector's. */
size_t edgecnn_detect_scratch(const edgecnn_output *output);

/* Decodes, suppresses, and undoes the resize that edgecnn_preprocess gave a frame of this size.
 * Writes the `capacity` best detections, best first. Boxes that are not finite are left out.
 */
edgecnn_status edgecnn_detect(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                              const edgecnn_output *output, const void *tensor, size_t tensor_size,
                              const edgecnn_detect_options *options, edgecnn_detection *detections,
                              size_t capacity, size_t *found, void *scratch, size_t scratch_size);

/* ---- Several tensors to answers ------------------------------------------------------------- */

/* One of a model's outputs. The functions below take all of them, in the model's order. */
typedef struct {
    const void *data;
    size_t size;
} edgecnn_tensor;

enum { EDGECNN_UINT8 = 3, EDGECNN_INT32 = 4, EDGECNN_INT64 = 5 }; /* for views alone */

/* Where one quantity lies. Channel c of item i is element start + i * item_step + c * channel_step
 * of output number `tensor`. A view with no channels is absent. A bundle's header fills in these
 * and the structs that hold them.
 */
typedef struct {
    int32_t tensor, channels;
    int32_t start, item_step, channel_step;
    int32_t type;
    float scale; /* this and zero_point are for EDGECNN_INT8 only */
    int32_t zero_point;
} edgecnn_view;

/* A view whose items are cells, row by row, that cover the model's input. */
typedef struct {
    edgecnn_view values;
    int32_t width, height;
} edgecnn_map;

enum {
    EDGECNN_CORNERS = 1,     /* a box is x1, y1, x2, y2, and not its centre and size */
    EDGECNN_RELATIVE = 2,    /* in fractions of the input, and not in its pixels */
    EDGECNN_EVERY_CLASS = 4, /* a box is a candidate for each class, and not only for its best */
    EDGECNN_NO_NMS = 8,      /* no box suppresses another */
    EDGECNN_BACKGROUND = 16, /* class 0 is no object */
    EDGECNN_CELL_POINTS = 32 /* keypoints are in cells, from the centre of the box's cell */
};

/* Unless `stride` is 0, boxes are relative to cells. The first grid's cells are that many input
 * pixels wide and high, and each further grid's twice the last's. Items go row by row through a
 * grid, once for each of its `priors`, and then through the next.
 *
 * With no priors, a box is the distances from its cell's centre to its left, top, right and bottom,
 * in cells. With them, it is YOLOv5's four sigmoids: its centre is 2v - 1 cells from the cell's,
 * and its size is (2v)^2 times the prior's.
 */
typedef struct {
    int32_t stride, priors;
    float sizes[32]; /* a width and a height in input pixels, for each prior of each grid */
} edgecnn_grids;

/* A detector's outputs, with an item for each box. Only `boxes` and `scores` must be there. */
typedef struct {
    int32_t items;
    int32_t candidates; /* only this many, the best, go on to NMS */
    int32_t flags;
    edgecnn_view boxes, scores;
    edgecnn_view objectness;       /* it multiplies the scores */
    edgecnn_view classes;          /* a box's class, where it has one score */
    edgecnn_view x, y, visibility; /* a channel for each keypoint */
    edgecnn_view coefficients;     /* a mask is where their sum over the prototypes is above 0 */
    edgecnn_map prototypes;
    edgecnn_grids grids;
} edgecnn_objects;

/* Enough for edgecnn_find_objects and for edgecnn_mask. 0 if `objects` is not valid. */
size_t edgecnn_objects_scratch(const edgecnn_objects *objects);

/* As edgecnn_detect. Unless `items` is NULL, it gets the item that each detection came from. */
edgecnn_status edgecnn_find_objects(const edgecnn_input *input, int32_t frame_width,
                                    int32_t frame_height, const edgecnn_objects *objects,
                                    const edgecnn_tensor *tensors, size_t tensor_count,
                                    const edgecnn_detect_options *options,
                                    edgecnn_detection *detections, int32_t *items, size_t capacity,
                                    size_t *found, void *scratch, size_t scratch_size);

typedef struct {
    float x, y;  /* in the frame's pixels, clipped to the frame */
    float score; /* 1 if the model gives none */
} edgecnn_keypoint;

/* Writes one item's keypoints. `capacity` must be at least objects->x.channels. */
edgecnn_status edgecnn_keypoints(const edgecnn_input *input, int32_t frame_width,
                                 int32_t frame_height, const edgecnn_objects *objects,
                                 const edgecnn_tensor *tensors, size_t tensor_count, int32_t item,
                                 edgecnn_keypoint *keypoints, size_t capacity);

/* `mask` has a byte for each of the frame's pixels, row by row. Those that one item covers become
 * `value`. The others stay as they are, so that one mask can take several objects.
 */
edgecnn_status edgecnn_mask(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                            const edgecnn_objects *objects, const edgecnn_tensor *tensors,
                            size_t tensor_count, int32_t item, uint8_t value, uint8_t *mask,
                            size_t mask_size, void *scratch, size_t scratch_size);

/* A class for each pixel. Real values are resized linearly, and the highest channel wins; a single
 * channel gives class 1 above `threshold`, and class 0 elsewhere. Integers are the classes.
 */
typedef struct {
    edgecnn_map map;
    float threshold;
} edgecnn_segmentation;

enum { EDGECNN_UNSEEN = 65535 }; /* the class of a pixel that the input's crop left out */

/* 0 if `segmentation` is not valid. */
size_t edgecnn_segment_scratch(const edgecnn_segmentation *segmentation);

/* Writes a class for each of the frame's pixels, row by row. `capacity` must be at least that. */
edgecnn_status edgecnn_segment(const edgecnn_input *input, int32_t frame_width,
                               int32_t frame_height, const edgecnn_segmentation *segmentation,
                               const edgecnn_tensor *tensors, size_t tensor_count,
                               uint16_t *classes, size_t capacity, void *scratch,
                               size_t scratch_size);

/* Writes the view's channels at a length of 1, so that the dot product of two is their cosine.
 * Values with no length, or no finite one, become zeros. `capacity` must be at least the channels.
 */
edgecnn_status edgecnn_embed(const edgecnn_view *view, const edgecnn_tensor *tensors,
                             size_t tensor_count, float *vector, size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
