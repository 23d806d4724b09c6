// What every program starts with: tensors, their element types, and walking a launch's work.
// Half types are only stored, so no extension is needed.

#define INLINE static inline __attribute__((always_inline))
#define FOR_UNROLLED _Pragma("unroll") for
#define FOR_ROLLED _Pragma("unroll 1") for
#define TILED __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))

// The data type, as it is stored.
#if DTYPE == AVK_FLOAT32
typedef float T;
#else
typedef ushort T;
#endif

// A tensor is a buffer and this. The offset is in bytes. Dimensions beyond the rank have size 1.
typedef struct {
    long offset, dtype, shape[4], stride[4];
} layout;

#define TENSOR(name) __global char *name##_buffer, const layout name
#define PASS(name) name##_buffer, name
#define PRESENT(name) (name.dtype != 0)
#define START(name) (name##_buffer + name.offset)

// An offset within a batch item (see compact.h).
#ifdef COMPACT
typedef int item_offset;
#else
typedef long item_offset;
#endif

#define IN_ITEM(name, b, c, d)                                                                     \
    ((item_offset)(b) * (item_offset)name.stride[1] +                                              \
     ((item_offset)(c) * (item_offset)name.stride[2] +                                             \
      (item_offset)(d) * (item_offset)name.stride[3]))
#define PLACE(name, a, b, c, d) ((a) * name.stride[0] + IN_ITEM(name, b, c, d))

// An element's address, in a tensor of the data type or of `type`. It is summed in bytes, or a
// compiler merges later int offsets into this 64-bit sum.
#define AT(name, a, b, c, d) AT_AS(T, name, a, b, c, d)
#ifdef COMPACT
#define AT_AS(type, name, a, b, c, d)                                                              \
    ((__global type *)(START(name) + (a) * name.stride[0] * (long)sizeof(type)) +                  \
     IN_ITEM(name, b, c, d))
#else
#define AT_AS(type, name, a, b, c, d)                                                              \
    ((__global type *)(START(name) + PLACE(name, a, b, c, d) * (long)sizeof(type)))
#endif

// Elements of the data type, and of a type known only at run time. SET_ANY skips an absent tensor.
#define GET(name, a, b, c, d) load(AT(name, a, b, c, d))
#define SET(name, a, b, c, d, value) store(AT(name, a, b, c, d), value)
#define GET_ANY(name, a, b, c, d) load_as(name.dtype, START(name), PLACE(name, a, b, c, d))
#define SET_ANY(name, a, b, c, d, value)                                                           \
    store_as(name.dtype, START(name), PLACE(name, a, b, c, d), value)

// The same of a given type, and of a parameter, which is float32 or of the data type.
#define GET_AS(dtype, name, a, b, c, d)                                                            \
    ((dtype) == AVK_FLOAT32 ? *AT_AS(float, name, a, b, c, d)                                      \
                            : load_as(dtype, AT_AS(ushort, name, a, b, c, d), 0))
#define PARAMETER_TYPE(name) (name.dtype == AVK_FLOAT32 ? AVK_FLOAT32 : DTYPE)
#define GET_PARAMETER(name, a, b, c, d) GET_AS(PARAMETER_TYPE(name), name, a, b, c, d)

INLINE ushort to_bfloat16(float value) {
    const uint bits = as_uint(value);
    return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE float load_as(int dtype, const __global void *data, long at) {
    if (dtype == AVK_FLOAT32) return ((const __global float *)data)[at];
    if (dtype == AVK_FLOAT16) return vload_half(0, (const __global half *)data + at);
    return as_float((uint)((const __global ushort *)data)[at] << 16);
}

INLINE void store_as(int dtype, __global void *data, long at, float value) {
    if (dtype == AVK_FLOAT32) ((__global float *)data)[at] = value;
    if (dtype == AVK_FLOAT16) vstore_half_rte(value, 0, (__global half *)data + at);
    if (dtype == AVK_BFLOAT16) ((__global ushort *)data)[at] = to_bfloat16(value);
}

INLINE float load(const __global T *from) {
    return load_as(DTYPE, from, 0);
}

INLINE void store(__global T *to, float value) {
    store_as(DTYPE, to, 0, value);
}

// A quad is four neighbouring elements, aligned to their joint size, that move in one access.
INLINE float4 load_quad_as(int dtype, const __global void *data, long at) {
    if (dtype == AVK_FLOAT32) return *(const __global float4 *)((const __global float *)data + at);
    const ushort4 bits = *(const __global ushort4 *)((const __global ushort *)data + at);
    if (dtype == AVK_FLOAT16) return vload_half4(0, (const half *)&bits);
    return as_float4(convert_uint4(bits) << 16);
}

INLINE float4 load_quad(const __global T *from) {
    return load_quad_as(DTYPE, from, 0);
}

INLINE ushort4 round_quad(float4 v) {
#if DTYPE == AVK_FLOAT16
    ushort4 bits;
    vstore_half4_rte(v, 0, (half *)&bits);
    return bits;
#else
    return (ushort4)(to_bfloat16(v.x), to_bfloat16(v.y), to_bfloat16(v.z), to_bfloat16(v.w));
#endif
}

INLINE void store_quad(__global T *to, float4 v) {
#if DTYPE == AVK_FLOAT32
    *(__global float4 *)to = v;
#else
    *(__global ushort4 *)to = round_quad(v);
#endif
}

INLINE void unpack(float *to, float4 v) {
    to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
}

INLINE float4 pack(const float *from) {
    return (float4)(from[0], from[1], from[2], from[3]);
}

INLINE float sum_of(float4 v) {
    return (v.x + v.y) + (v.z + v.w);
}

// A pack is 16 aligned bytes.
#define PACK (16 / (int)sizeof(T))

INLINE void unpack_words(float *to, uint4 words) {
#if DTYPE == AVK_FLOAT32
    unpack(to, as_float4(words));
#else
    const ushort8 bits = as_ushort8(words);
    const float8 values = DTYPE == AVK_FLOAT16 ? vload_half8(0, (const half *)&bits)
                                               : as_float8(convert_uint8(bits) << 16);
    unpack(to, values.lo), unpack(to + 4, values.hi);
#endif
}

INLINE void store_pack(__global T *to, const float *values) {
#if DTYPE == AVK_FLOAT32
    store_quad(to, pack(values));
#else
    *(__global uint4 *)to =
        as_uint4((ushort8)(round_quad(pack(values)), round_quad(pack(values + 4))));
#endif
}

#define FOR_EACH_ITEM(item, count)                                                                 \
    for (long item = get_global_id(0); item < (count); item += get_global_size(0))
#define FOR_EACH_GROUP(group, count)                                                               \
    for (long group = get_group_id(0); group < (count); group += get_num_groups(0))
// An index for each `size` neighbouring items, or for a smaller group. Every item of a group takes
// as many turns, so `index` may pass `count` in the last.
#define FOR_EACH_TEAM(index, count, size)                                                          \
    for (long teams = max((uint)get_local_size(0) / (size), 1u), first = get_group_id(0) * teams,  \
              index = first + (uint)get_local_id(0) / (size);                                      \
         first < (count); first += get_num_groups(0) * teams, index += get_num_groups(0) * teams)

INLINE long element_count(layout t) {
    return t.shape[0] * t.shape[1] * t.shape[2] * t.shape[3];
}

#define CEIL_DIV(value, step) (((value) + (step) - 1) / (step))

// Takes the fastest index off a flat one. A GPU divides 32 bits far sooner than 64.
INLINE long divmod(long *flat, long size) {
    const long rest = (*flat | size) >> 32 ? *flat / size : (long)((uint)*flat / (uint)size);
    const long index = *flat - rest * size;
    *flat = rest;
    return index;
}

INLINE uint divmod32(uint *flat, uint size) {
    const uint index = *flat % size;
    *flat /= size;
    return index;
}

// The first element of an item that takes `each` quads of a row, `apart` quads from each other.
// That is a power of two, and so many neighbouring items take neighbouring quads.
INLINE long first_of_quads(long index, int apart, int each) {
    return 4 * ((index & -apart) * each + (index & (apart - 1)));
}

// One batch item of a tensor of images, for tiled kernels. They take only tensors in which an int
// spans that, since 64-bit addresses would cost them more instructions than their arithmetic.
typedef struct {
    __global T *data;
    int planes, height, width;
    int plane_step, row_step, column_step;
} stack;

#define STACK(name, n) stack_at(AT(name, n, 0, 0, 0), name)

INLINE stack stack_at(__global T *data, layout t) {
    const stack s = {data,        t.shape[1],  t.shape[2], t.shape[3],
                     t.stride[1], t.stride[2], t.stride[3]};
    return s;
}

// A pixel's address in a plane, or in the last if there are fewer.
INLINE __global T *element(stack s, int plane, int pixel) {
    return s.data + (min(plane, s.planes - 1) * s.plane_step + pixel);
}

INLINE int pixel_of(stack s, int y, int x) {
    return y * s.row_step + x * s.column_step;
}

// A place in a tensor of images.
typedef struct {
    long n, c;
    int y, x;
} position;

INLINE position position_of(long flat, long channels, int height, int width) {
    position at;
    if ((flat | channels) >> 32) {
        at.x = divmod(&flat, width), at.y = divmod(&flat, height), at.c = divmod(&flat, channels);
        at.n = flat;
    } else {
        uint rest = flat;
        at.x = divmod32(&rest, width), at.y = divmod32(&rest, height),
        at.c = divmod32(&rest, channels);
        at.n = rest;
    }
    return at;
}

INLINE position position_in(layout t, long flat) {
    return position_of(flat, t.shape[1], t.shape[2], t.shape[3]);
}

// Items can also take an image in blocks of BLOCK_H x BLOCK_W pixels, which read fewer cache lines
// around them than rows would. find_pixel is false beyond the image.
INLINE long block_items(long images, int height, int width) {
    return images * CEIL_DIV(height, BLOCK_H) * CEIL_DIV(width, BLOCK_W) * (BLOCK_H * BLOCK_W);
}

INLINE bool find_pixel(ulong item, long layers, int height, int width, position *p) {
    *p = position_of(item / (BLOCK_H * BLOCK_W), layers, CEIL_DIV(height, BLOCK_H),
                     CEIL_DIV(width, BLOCK_W));
    p->y = p->y * BLOCK_H + item / BLOCK_W % BLOCK_H;
    p->x = p->x * BLOCK_W + item % BLOCK_W;
    return p->y < height && p->x < width;
}

INLINE bool within(int at, int size) {
    return (uint)at < (uint)size;
}

// OpenCL 1.2 has no atomic that adds floats.
INLINE void add_by_exchange(__global float *sum, float term) {
    for (uint guess = 0, found;; guess = found) {
        found = atomic_cmpxchg((__global uint *)sum, guess, as_uint(as_float(guess) + term));
        if (found == guess) break;
    }
}

// NVIDIA's compiler takes its own instruction inline, which flushes subnormal terms and sums.
INLINE void add_atomically(__global float *sum, float term) {
#ifdef __NV_CL_C_VERSION
    __asm__ volatile("red.global.add.f32 [%0], %1;" ::"l"(sum), "f"(term) : "memory");
#else
    add_by_exchange(sum, term);
#endif
}
