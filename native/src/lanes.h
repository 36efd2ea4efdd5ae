/* Defines the table that the including file names KERNELS. */
#include "lanes_colours.h"
#include "lanes_nms.h"
#include "lanes_resize.h"
#include "lanes_scores.h"

const kernels KERNELS = {LANES,       nms,       to_grey,  from_yuv,         resize_across,
                         resize_down, normalise, quantise, column_max_float, column_max_int8};
