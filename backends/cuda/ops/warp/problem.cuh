// Backward warping:
//
//     output[c, y, x] = bilinear(input[c], y + flow[1, y, x], x + flow[0, y, x])
//
// The input's gradient scatters grad to the corners, by their shares. The flow's follows from
// dots[k], the sum over channels of grad times corner k.
#pragma once

#include <avkern/ops/warp.h>

#include "backends/cuda/device/bilinear.cuh"
#include "backends/cuda/device/scatter.cuh"

namespace avk::warp {

template <typename Real>
struct FlowGradient {
    Real right, down;

    __device__ FlowGradient(const Sample<Real> &s, const Real (&dots)[SAMPLE_CORNERS])
        : right(s.otherwise), down(s.otherwise) {
#pragma unroll
        for (int k = 0; k < SAMPLE_CORNERS; k++) {
            if (s.is_visible && s.across.moves[k % 2])
                right += (k % 2 ? dots[k] : -dots[k]) * s.down.shares[k / 2];
            if (s.is_visible && s.down.moves[k / 2])
                down += (k / 2 ? dots[k] : -dots[k]) * s.across.shares[k % 2];
        }
    }
};

inline Scatter scatter_of(const avk_call *call) {
    const auto &op = desc_of<avk_warp_backward_desc>(call);
    return {op.grad_input, op.deterministic != 0, op.input.shape[2] * op.input.shape[3],
            call->workspace};
}

inline size_t backward_workspace(const avk_call *call) {
    return scatter_of(call).bytes;
}

// How the `tiles` kernels share out a problem. Where channels are neighbours, so are the threads
// that take one pixel's.
struct Tiling {
    static constexpr int THREADS = 256, AT_ONCE = 4; // packs that a thread loads before it computes

    int group_bits = 0; // of the threads on one pixel
    PixelTiles tiles;
    unsigned channels;

    Tiling(const avk_tensor &images, int pack)
        : group_bits(group_bits_for(images, pack)),
          tiles(images, THREADS >> group_bits, group_bits ? 4 : WARP),
          channels(unsigned(images.shape[1])) {}

    static int group_bits_for(const avk_tensor &images, int pack) {
        const int64_t packs = is_channels_last(images) ? images.shape[1] / pack : 1;
        int bits = 0;
        while (1 << bits < WARP && (pack > 1 ? 2 : AT_ONCE) << bits < packs) bits++;
        return bits;
    }

    // A tile of a tiny image would be mostly idle threads.
    bool suits() const {
        return tiles.fit_grid() && (int64_t(tiles.height) * tiles.width << group_bits) >= WARP;
    }

    __device__ PixelCoord pixel() const { return tiles.locate(threadIdx.x >> group_bits); }
    __device__ unsigned member() const { return threadIdx.x & ((1u << group_bits) - 1); }
};

extern const avk_kernel frames_kernel, tiles_kernel, general_kernel;
extern const avk_kernel windows_backward_kernel, tiles_backward_kernel, general_backward_kernel;

} // namespace avk::warp
