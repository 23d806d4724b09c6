// sepconv on tensor cores: the kernel traits, thread coordinates and grid that its kernels share.
//
// A patch of 8 x 8 pixels reads one WINDOW x WINDOW square of each input channel. Laid out along
// that square, a pixel's taps are a row of a banded matrix, so every sum along one axis is a
// product
//
//     lines[pixel, row] = sum over columns of band[pixel, column] window[row, column]
//
// or the same with the window transposed. Four warps take a patch, two of its rows each.
//
// A block walks down a strip of patches, a step of 8 rows in each iteration. The strip's windows
// stay in shared memory as a ring of rows (mma/ring.cuh). The taps, which are nearly all of the
// traffic, arrive in shared memory during one step and move to registers at the start of the next
// (mma/stage.cuh, mma/band.cuh). Hopper multiplies with wgmma and other cards with mma; their
// fragments are laid out alike.
#pragma once

#include "backends/cuda/device/async_copy.cuh"
#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/ops/sepconv/problem.cuh"

namespace avk::sepconv::mma {

using ptx::Arch;

constexpr int PATCH = 8, PATCH_WARPS = 4;
constexpr int GROUP = 4; // channels that a block takes

static_assert(MARKED_ROWS * PATCH_WARPS == PATCH && MARKED_COLUMNS == PATCH); // a warp's pixels

// BY_PIXEL: the images have any strides. So have the backward's taps; the forward's are channels
// last.
template <typename Storage, int WINDOW_, Arch ARCH, bool BY_PIXEL_>
struct KernelTraits {
    using T = Storage;
    static constexpr bool SPLIT = std::is_same_v<T, float>; // see mma/split.cuh
    using Element = std::conditional_t<SPLIT, __half, T>;

    static constexpr bool COMPILED = ptx::COMPILED_FOR >= ARCH, WGMMA = ARCH == Arch::HOPPER;
    static constexpr bool MAY_BE_BULK = WGMMA, BY_PIXEL = BY_PIXEL_;
    static constexpr int WINDOW = WINDOW_, BLOCKS = WINDOW / PATCH;
    static constexpr int PATCHES = WGMMA ? 4 : 2, WIDTH = PATCHES * PATCH;
    static constexpr int WARPS = PATCHES * PATCH_WARPS, THREADS = WARPS * WARP;
    static constexpr int RESIDENT = WGMMA || SPLIT ? 1 : 2; // blocks on a multiprocessor

    // The elements from one pixel to the next.
    __device__ static int64_t step(const View<T> &tensor) {
        return BY_PIXEL ? tensor.stride[3] : 1;
    }
};

// A thread's part in the matrix fragments. It holds two pixels, (row(0), x) and (row(1), x) of the
// step, and for each of them lines 8 b + 2 quad + e of the window, e being 0 or 1.
struct ThreadCoord {
    int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0); // known to be uniform
    int lane = threadIdx.x % WARP, column = lane / 4, quad = lane % 4;
    int patch = warp / PATCH_WARPS, x = patch * PATCH + column;

    // Stops the compiler from carrying what follows from the lane across steps: it would spill
    // that, and working it out again is cheaper.
    __device__ void refresh() {
        lane = ptx::lane_id();
        __builtin_assume(unsigned(lane) < WARP);
        column = lane / 4, quad = lane % 4, x = patch * PATCH + column;
    }

    __device__ int row(int h) const { return warp % PATCH_WARPS * 2 + h; }
};

// Where line (b, e) of pixel h is among a thread's values.
__device__ constexpr int slot(int b, int h, int e) {
    return 4 * b + 2 * h + e;
}

__device__ __forceinline__ float quad_sum(float value) {
    value += __shfl_xor_sync(ALL_LANES, value, 1);
    return value + __shfl_xor_sync(ALL_LANES, value, 2);
}

__device__ __forceinline__ float quad_max(float value) {
    value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 1));
    return fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 2));
}

struct Sizes {
    int64_t batch, channels;
    int height, width, tall, wide; // pixels, then taps

    Sizes(const avk_tensor &input, const avk_tensor &vertical, const avk_tensor &horizontal)
        : batch(input.shape[0]), channels(input.shape[1]), height(int(vertical.shape[2])),
          width(int(vertical.shape[3])), tall(int(vertical.shape[1])),
          wide(int(horizontal.shape[1])) {}

    int window() const {
        return int(avk_max(avk_round_up(avk_max(tall, wide) + PATCH - 1, 16), 32));
    }
    int group_size() const { return int(avk_min(channels, GROUP)); }
};

constexpr int MAX_WINDOW = 64;

// A block's part of the image.
struct Strip {
    int64_t n, first_channel;
    int channels, x, width, top, bottom;
};

// Cuts the image into strips, and those into as many segments as finish soonest.
struct Grid {
    static constexpr int MOST_STEPS = 256;
    unsigned groups, strips, segments;
    int segment_height = PATCH;

    // The most blocks that a grid can have, as a float so that it cannot overflow.
    static double bound(const Sizes &s) {
        return double(s.batch) * double(avk_ceil_div(s.channels, GROUP)) *
               double(avk_ceil_div(s.width, PATCH)) * double(avk_ceil_div(s.height, PATCH));
    }

    // The steps until `places` finish `columns` strips in segments of `each` steps, at most.
    // Filling the ring counts as one. The short last segments start last, in the places that are
    // left.
    static int64_t time_for(int64_t columns, int steps, int each, int places) {
        const int64_t full = columns * (steps / each), busy = full % places, rest = steps % each;
        const int64_t tail = rest ? avk_ceil_div(columns, places - busy) * (rest + 1) : 0;
        return full / places * (each + 1) + avk_max(busy ? each + 1 : 0, tail);
    }

    Grid(const Sizes &s, int width, int places)
        : groups(unsigned(avk_ceil_div(s.channels, GROUP))),
          strips(unsigned(avk_ceil_div(s.width, width))) {
        const int steps = int(avk_ceil_div(s.height, PATCH));
        int64_t least = INT64_MAX;
        for (int each = int(avk_min(steps, MOST_STEPS)); each > 0; each -= each / 64 + 1) {
            const int64_t time = time_for(s.batch * groups * strips, steps, each, places);
            if (time < least) least = time, segment_height = each * PATCH;
        }
        segments = unsigned(avk_ceil_div(s.height, segment_height));
    }

    unsigned blocks(const Sizes &s) const { return unsigned(s.batch) * groups * strips * segments; }

    __device__ Strip strip(const Sizes &s, int width) const {
        unsigned rest = blockIdx.x;
        const int64_t first_channel = int64_t(divmod(rest, groups)) * GROUP;
        const int x = divmod(rest, strips) * width;
        const unsigned n = divmod(rest, unsigned(s.batch));
        const int top = rest * segment_height;
        const int channels = int(min(s.channels - first_channel, int64_t(GROUP)));
        const int bottom = top + min(segment_height, s.height - top);
        return {n, first_channel, channels, x, min(width, s.width - x), top, bottom};
    }
};

// How many of a kernel's blocks run at once.
template <typename Traits>
int places_for(const avk_call *call, size_t shared_bytes) {
    constexpr int RESERVED_PER_BLOCK = 1024;
    const avk_cuda_device &device = device_of(call);
    const int64_t fit = device.shared_per_multiprocessor / (shared_bytes + RESERVED_PER_BLOCK);
    return device.multiprocessors * int(avk_max(avk_min(fit, Traits::RESIDENT), 1));
}

// Calls `body` with the KernelTraits for a problem.
template <Arch ARCH, bool BY_PIXEL = false, typename Body>
auto with_traits(const avk_call *call, const Sizes &s, const Body &body) {
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        if (s.window() <= 48) return body(KernelTraits<T, 48, ARCH, BY_PIXEL>{});
        return body(KernelTraits<T, MAX_WINDOW, ARCH, BY_PIXEL>{});
    });
}

// By NVIDIA's published rates, a GeForce card's tensor cores do twice the multiply-adds of its FP32
// units when they sum in float32. `tiled` reaches about three quarters of the FP32 rate.
inline bool beats_plain_arithmetic(const avk_call *call, const Sizes &s) {
    constexpr double TENSOR_RATE = 2, PLAIN_RATE = 0.75;
    const int capability = device_of(call).capability;
    if (capability != 86 && capability != 89 && capability < 120) return true;
    const int64_t window = avk_max(s.window(), 48), products = call->dtype == AVK_FLOAT32 ? 3 : 1;
    return double(products * window * window) / TENSOR_RATE < s.tall * s.wide / PLAIN_RATE;
}

// What every kernel of this family asks of a call, shared memory aside.
template <Arch ARCH>
bool suits(const avk_call *call, const Sizes &s, int64_t compensated) {
    return ptx::arch_of(device_of(call)) >= ARCH && call->dtype != AVK_FLOAT64 && !compensated &&
           avk_max(s.tall, s.wide) >= FEWEST_TAPS && s.window() <= MAX_WINDOW &&
           Grid::bound(s) <= MAX_GRID_X && beats_plain_arithmetic(call, s);
}

// grad_input, from mma/grad_input.cu. These do nothing where it is absent.
bool input_gradient_accepts(const avk_call *call);
size_t input_gradient_workspace(const avk_call *call, Arch arch);
avk_status run_input_gradient(const avk_call *call, Arch arch);

} // namespace avk::sepconv::mma
