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

/* `factor` times as wide and as high, about the same centre. */
edgecnn_box edgecnn_scale_box(edgecnn_box box, float factor);

typedef struct {
    float x, y;
} edgecnn_point;

/* A centre and a size. The angle is in radians, and turns the width from the x axis towards y. */
typedef struct {
    float x, y, width, height, angle;
} edgecnn_rotated_box;

/* These three are as the ones above, by the exact area that two rotated boxes share. */
float edgecnn_rotated_iou(edgecnn_rotated_box a, edgecnn_rotated_box b);
size_t edgecnn_rotated_nms_scratch(size_t count);
edgecnn_status edgecnn_rotated_nms(const edgecnn_rotated_box *boxes, const float *scores,
                                   const int32_t *classes, size_t count, double iou_threshold,
                                   float score_threshold, int32_t *kept, size_t capacity,
                                   size_t *found, void *scratch, size_t scratch_size);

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
    EDGECNN_CROP = 2,      /* scale to cover size / crop_fraction, take the centre, as timm does */
    EDGECNN_LETTERBOX = 3, /* scale to fit, centre, and fill the rest with pad_value */
    EDGECNN_LINE = 4, /* scale to the height, and pad on the right or squeeze, as PP-OCR does */
    EDGECNN_LETTERBOX_CORNER = 5 /* scale to fit, rounding down, at the top left, as YOLOX does */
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
enum { EDGECNN_FLOAT32 = 1, EDGECNN_INT8 = 2, EDGECNN_UINT8 = 3 };

/* A model's input; a bundle's header fills this in. The real value of a pixel's channel c, in the
 * model's order, is (pixel * pixel_scale - mean[c]) / std[c]. int8 stores real / scale, rounded
 * half to even, plus zero_point, saturated. uint8 stores real itself, rounded and saturated alike.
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

/* A part of a frame, in whole pixels. It may start at any pixel, in YUV too. */
typedef struct {
    int32_t x, y, width, height;
} edgecnn_region;

/* The box with its edges rounded and clipped to the frame, and at least one pixel wide and high.
 * It fails for a box that is inverted, not finite, or wholly outside the frame.
 */
edgecnn_status edgecnn_region_of(edgecnn_box box, int32_t frame_width, int32_t frame_height,
                                 edgecnn_region *region);

/* Both take only a region, which must lie inside the frame, as if it were a frame of its own. So
 * give its size to edgecnn_preprocess_scratch and to the decoders, and add its corner to their
 * answers. With `region` NULL, they take the whole frame.
 */
edgecnn_status edgecnn_preprocess_region(const edgecnn_input *input, const edgecnn_frame *frame,
                                         const edgecnn_region *region, void *tensor,
                                         size_t tensor_size, void *scratch, size_t scratch_size);
edgecnn_status edgecnn_preprocess_yuv_region(const edgecnn_input *input, const edgecnn_yuv *frame,
                                             const edgecnn_region *region, void *tensor,
                                             size_t tensor_size, void *scratch,
                                             size_t scratch_size);

/* Moves points from the input's pixels to those of the frame that `region` was taken from, with no
 * clipping. For a whole frame, the region is {0, 0, width, height}.
 */
edgecnn_status edgecnn_to_frame(const edgecnn_input *input, const edgecnn_region *region,
                                edgecnn_point *points, size_t count);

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
    EDGECNN_YOLO_END2END = 7,
    EDGECNN_ONE_SCORE = 8,    /* [1]: the score of class 1, which leaves the rest to class 0 */
    EDGECNN_ONE_LOGIT = 9,    /* the same, still to go through a sigmoid; `classes` is 2 for both */
    EDGECNN_LABEL_LOGITS = 10 /* [classes], each still to go through a sigmoid of its own */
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

enum { EDGECNN_INT32 = 4, EDGECNN_INT64 = 5 }; /* for views alone */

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
    EDGECNN_CORNERS = 1,      /* a box is x1, y1, x2, y2, and not its centre and size */
    EDGECNN_RELATIVE = 2,     /* in fractions of the input, and not in its pixels */
    EDGECNN_EVERY_CLASS = 4,  /* a box is a candidate for each class, and not only for its best */
    EDGECNN_NO_NMS = 8,       /* no box suppresses another */
    EDGECNN_BACKGROUND = 16,  /* class 0 is no object */
    EDGECNN_CELL_POINTS = 32, /* keypoints are in cells, from the centre of the box's cell */
    EDGECNN_Y_FIRST = 64,     /* a box has each y before its x, as in TensorFlow */
    EDGECNN_LEVEL = 128       /* this lies in an edgecnn_level, and must not be copied out of it */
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

/* How a level codes its boxes. With 0, that is as its `objects` say. With any other, the level is
 * one grid, and its items go row by row through the cells, with all of a cell's priors together. A
 * cell's point lies `origin` cells from its top left corner. The unit is the prior's size, or else
 * the cell's. A centre or a keypoint lies v x centre_variance units from the point.
 */
enum {
    EDGECNN_SIZES = 1,     /* a size is v units */
    EDGECNN_LOG_SIZES = 2, /* a size is exp(v x size_variance) units, as in SSD and YOLOX */
    /* The left, top, right and bottom each have a quarter of the channels. Their softmax weighs the
     * distances 0, 1, 2 and so on from the point, as in NanoDet. */
    EDGECNN_BINS = 3,
    EDGECNN_SQUASHED = 4 /* tanh(v) for a centre's v, and a size is sigmoid(v) of the input's */
};
/* What a level's scores are still to go through. A softmax's last class is no object. */
enum { EDGECNN_SIGMOID = 1, EDGECNN_SOFTMAX = 2 };
enum { EDGECNN_MOST_LEVELS = 8 };

/* One row of the table for a detector that edgecnn_objects alone cannot describe. The functions
 * below take the first row's `objects`, and its `candidates` hold for all. The numbers of the items
 * go on from one level to the next. Levels have no masks, and the same classes and keypoints.
 */
typedef struct {
    edgecnn_objects objects;
    int32_t more; /* if not 0, another level follows in the same array */
    int32_t coding;
    float origin, centre_variance, size_variance;
    int32_t scoring;
    float objectness_power; /* unless 0, a score is objectness^power x class^(1 - power) */
    /* If not 0, a box is the mean of itself and the worse ones that it suppresses, weighted by
     * their scores. So are its keypoints, at MediaPipe's score of 0.5 and IoU of 0.3. */
    int32_t blended;
    edgecnn_view angle; /* with one, NMS is rotated, and a detection's box encloses its object */
} edgecnn_level;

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

/* The four corners of one item's rotated box, in the frame's pixels and not clipped. The first two
 * span its width, and they go on clockwise as the frame is shown.
 */
edgecnn_status edgecnn_corners(const edgecnn_input *input, int32_t frame_width,
                               int32_t frame_height, const edgecnn_objects *objects,
                               const edgecnn_tensor *tensors, size_t tensor_count, int32_t item,
                               edgecnn_point corners[4]);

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

/* A heat map for each keypoint, which lies in the map's highest cell, a quarter of a cell towards
 * its higher neighbours. With `down` and `across`, those give its place instead, as in OpenSeeFace:
 * the cells run from the input's first pixel to its last, and it is logit(v) / 16 of that way off.
 */
typedef struct {
    edgecnn_map map;
    edgecnn_view down, across;
} edgecnn_heatmaps;

/* A keypoint's score is its map's peak, from 0 to 1. `capacity` must be at least the channels. */
edgecnn_status edgecnn_locate(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                              const edgecnn_heatmaps *heatmaps, const edgecnn_tensor *tensors,
                              size_t tensor_count, edgecnn_keypoint *keypoints, size_t capacity);

/* A line of text, with an item for each of its `steps`, and a channel for each character. */
typedef struct {
    edgecnn_view scores;
    int32_t steps;
    int32_t blank;  /* the class that is no character */
    int32_t logits; /* if not 0, a step's scores are still to go through a softmax */
} edgecnn_text;

/* Greedy CTC: each step's best class, less the repeats and the blanks. Writes the first `capacity`
 * characters. There are never more than `steps`.
 */
edgecnn_status edgecnn_read_text(const edgecnn_text *text, const edgecnn_tensor *tensors,
                                 size_t tensor_count, edgecnn_prediction *characters,
                                 size_t capacity, size_t *found);

/* A picture of one or three channels, which has these values for black and for white. */
typedef struct {
    edgecnn_map map;
    int32_t bgr;
    float black[3], white[3];
} edgecnn_image;

/* Writes it row by row as grey or RGB bytes, rounded and clipped. `size` must be theirs. */
edgecnn_status edgecnn_render(const edgecnn_image *image, const edgecnn_tensor *tensors,
                              size_t tensor_count, uint8_t *pixels, size_t size);

#ifdef __cplusplus
}
#endif

#endif
