// Images of any layout, for kernels in which a block takes a tile of pixels.
#pragma once

#include <initializer_list>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/planes.cuh"

namespace avk {

// A tensor [N, C, H, W] that fits_images(). Offsets within a batch item count elements.
template <typename T>
struct Images {
    T *data;
    int64_t item_stride;
    unsigned channel_stride, row_stride, column_stride;

    Images() = default;
    Images(const avk_tensor &tensor)
        : data(static_cast<T *>(tensor.data)), item_stride(tensor.strides[0]),
          channel_stride(unsigned(tensor.strides[1])), row_stride(unsigned(tensor.strides[2])),
          column_stride(unsigned(tensor.strides[3])) {}
    __host__ __device__ explicit operator bool() const { return data != nullptr; }
    __device__ unsigned offset(int y, int x) const { return y * row_stride + x * column_stride; }
    template <typename As = T>
    __device__ As *plane(unsigned n, unsigned c) const {
        return advance(static_cast<As *>(data) + n * item_stride, c * channel_stride);
    }
    template <typename As = T>
    __device__ As *at(unsigned n, unsigned c, int y, int x) const {
        return advance(static_cast<As *>(data) + n * item_stride,
                       c * channel_stride + offset(y, x));
    }
};

inline bool fits_images(std::initializer_list<const avk_tensor *> tensors) {
    for (const avk_tensor *t : tensors) {
        int64_t span = 0;
        for (int d = 1; d < t->rank; d++) span += t->shape[d] * avk_max(t->strides[d], 1);
        if (t->dtype == AVK_FLOAT64 || span > INT32_MAX) return false;
    }
    return true;
}

inline bool is_channels_last(const avk_tensor &t) {
    return t.shape[1] > 1 && t.strides[1] == 1;
}

// Whether each pixel's channels are whole packs of `count` elements, aligned for load_pack.
inline bool has_channel_packs(const avk_tensor &t, int count) {
    const auto size = int64_t(avk_dtype_size(avk_dtype(t.dtype)));
    const int64_t alignment = avk_min(count * size, 16);
    bool aligned = int64_t(uintptr_t(t.data) % 16) % alignment == 0;
    for (const int d : {0, 2, 3})
        aligned = aligned && (t.shape[d] == 1 || t.strides[d] * size % alignment == 0);
    return aligned && t.strides[1] == 1 && t.shape[1] % count == 0;
}

// Calls `body` with values of the storage type and of a parameter's type, which is that or float.
template <typename Body>
auto with_storage_types(int dtype, int parameter, const Body &body) {
    return with_storage_type(dtype, [&](auto type) {
        return parameter == AVK_FLOAT32 ? body(type, float{}) : body(type, type);
    });
}

struct PixelCoord {
    unsigned n;
    int y, x;
    bool exists;
};

// Cuts images into tiles of a power of two of pixels, as wide as asked unless the image is thin.
struct PixelTiles {
    int height, width, width_bits = 0, height_bits = 0;
    FastDivmod across{1}, down{1};
    int64_t count;

    PixelTiles(const avk_tensor &images, int pixels, int usual_width)
        : height(int(images.shape[2])), width(int(images.shape[3])) {
        while (1 << width_bits < avk_min(usual_width, width) ||
               (int64_t(height) << (width_bits + 1) <= pixels && 1 << width_bits < width))
            width_bits++;
        while (1 << (width_bits + height_bits) < pixels) height_bits++;
        across = FastDivmod(avk_ceil_div(width, 1 << width_bits));
        down = FastDivmod(avk_ceil_div(height, 1 << height_bits));
        count = images.shape[0] * across.value * down.value;
    }

    bool fit_grid() const { return count <= MAX_GRID_X; }

    // Pixel `index` of this block's tile, whose number is blockIdx.x.
    __device__ PixelCoord locate(unsigned index) const {
        unsigned n = blockIdx.x;
        const int x = (across.divmod(n) << width_bits) + (index & ((1u << width_bits) - 1));
        const int y = (down.divmod(n) << height_bits) + (index >> width_bits);
        return {n, y, x, y < height && x < width};
    }
};

// An element of a general kernel's output.
struct ElementCoord {
    int64_t n, c;
    int y, x;

    __device__ ElementCoord(int64_t flat, int64_t channels, int height, int width) : n(flat) {
        x = int(divmod<int64_t>(n, width)), y = int(divmod<int64_t>(n, height));
        c = divmod(n, channels);
    }
};

} // namespace avk
