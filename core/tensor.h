/* Arithmetic on tensors' shapes and strides. */
#ifndef AVK_CORE_TENSOR_H
#define AVK_CORE_TENSOR_H

#include <avkern/tensor.h>
#include <stdbool.h>

static inline int64_t avk_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t avk_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t avk_ceil_div(int64_t value, int64_t step) {
    return (value + step - 1) / step;
}

static inline int64_t avk_round_up(int64_t value, int64_t step) {
    return avk_ceil_div(value, step) * step;
}

static inline bool avk_present(const avk_tensor *tensor) {
    return tensor->dtype != AVK_ABSENT;
}

/* The bytes that a dense copy would take. */
int64_t avk_dense_bytes(const avk_tensor *tensor);

/* The bytes from the first element's start to the last one's end. */
int64_t avk_span_bytes(const avk_tensor *tensor);

bool avk_is_dense(const avk_tensor *tensor);
bool avk_same_shape(const avk_tensor *a, const avk_tensor *b);

/* Whether every row of a tensor with unit rows starts on a multiple of `bytes`. True if absent. */
bool avk_rows_aligned(const avk_tensor *tensor, int bytes);

/* Gives the tensor row-major strides. */
void avk_make_dense(avk_tensor *tensor);

/* Adds a pointer's offset to it, and settles the strides of dimensions of size 1. */
void avk_simplify(avk_tensor *tensor);

/* Views tensors of one shape through as few dimensions as their strides allow, for work that does
 * not depend on the elements' order. Dimensions of size 1 go, the rest are ordered by the first
 * tensor's strides, largest first, and neighbours are merged. Dimension `keep` (-1: none) always
 * stays, unmerged; returns where it is now. */
int avk_merge_dims(avk_tensor *const *tensors, int count, int keep);

/* Adds a dimension of size 1 before dimension `at`. */
void avk_insert_dim(avk_tensor *tensor, int at);

/* Moves dimension `from` to position `to`, keeping the others in order. */
void avk_move_dim(avk_tensor *tensor, int from, int to);

/* Copies between non-empty host tensors of one shape and type. A null `from` stands for zeros. */
void avk_host_copy(const avk_tensor *to, const avk_tensor *from);

/* "[1, 3, 480, 640]", for messages. */
typedef struct avk_shape_text {
    char text[AVK_MAX_RANK * 22 + 3];
} avk_shape_text;
avk_shape_text avk_format_shape(const avk_tensor *tensor);

/* The height and width of any image are at most this, so coordinates fit an int. */
#define AVK_MAX_SIDE (1 << 30)

/* The side of a square of `planes` offsets or taps, rounded down. */
static inline int avk_square_side(int64_t planes) {
    int side = 1;
    while ((int64_t)(side + 1) * (side + 1) <= planes) side++;
    return side;
}

#endif
