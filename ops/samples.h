/* The sample arguments that ops of several files share. An op's own stand beside its definition. */
#pragma once

#include "dispatch/cost.h"
#include "dispatch/sampler.h"

/* A long vector, a large matrix, and a batch of images. */
extern const tn_workload_shape_info vector_shape, matrix_shape, images_shape;

/* `input` alone; a positive `input`; `input` and `other`; `input` and its last dim as `dim`. */
extern const tn_workload_info unary_workload, positive_unary_workload, binary_workload,
    last_dim_workload;
/* An `input` between -1 and 1. */
extern const tn_workload_info small_unary_workload;

/* Follows the schema: tensors broadcast, operands are at times numbers, and factors are whole. */
void draw_elementwise(const Sampler *s);
/* `input`, some of its dims as `dim`, `keepdim`, and at times `dtype`. */
void draw_reduction(const Sampler *s);
/* `input`, one of its dims as `dim`, and at times `dtype`. */
void draw_along_a_dim(const Sampler *s);
/* For the ops that take a `normalized_shape`. */
void draw_layer_norm(const Sampler *s);

/* These two return what they drew. */
Shape put_input(const Sampler *s, int fewest_dims, tn_dtype dtype);
int put_dim(const Sampler *s, Shape shape);
void put_reduced_dims(const Sampler *s, Shape shape);
void put_output_mask(const Sampler *s);
/* A norm's `weight`, `bias` and `eps`. */
void put_affine(const Sampler *s, Shape shape);

/* The spatial sizes of an image, of a window over it, of the result, and of what lies beyond the
 * last window. */
typedef struct SampleWindows {
    Shape image, window, result, unread;
} SampleWindows;

/* `stride`, `padding` and `dilation`, for `rank` spatial dims. */
SampleWindows put_windows(const Sampler *s, int rank);
