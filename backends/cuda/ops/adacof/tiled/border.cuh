// Sums for the input's border, where every tap that leaves the image lands.
//
// Atomics on one address take turns. So the workspace has several copies of each border pixel's
// sum, of which a lane takes its own, and many more for the four corners. A last launch adds them
// up.
#pragma once

#include "backends/cuda/ops/adacof/problem.cuh"

namespace avk::adacof::tiled {

struct Border {
    static constexpr int CORNER_PLACES = 64;

    float *data; // [plane][place][copy]
    int rows, columns;
    unsigned places, copies = WARP; // with fewer than 2, there are none
    int64_t planes;

    // They take no more memory than the gradient.
    Border(const avk_tensor &gradient, void *workspace)
        : data(static_cast<float *>(workspace)), rows(int(gradient.shape[2])),
          columns(int(gradient.shape[3])), planes(gradient.shape[0] * gradient.shape[1]) {
        const int64_t count = 2 * (int64_t(rows) + columns) + CORNERS * CORNER_PLACES;
        places = unsigned(count);
        while (copies && count * copies > avk_min(int64_t(rows) * columns, INT32_MAX)) copies /= 2;
        if (copies < 2 || !avk_present(&gradient)) copies = 0;
    }

    size_t bytes() const { return size_t(planes) * places * copies * sizeof(float); }

    // The places are the top row, the bottom row, the left column, the right column, and the
    // corners. Negative for a pixel that has none.
    __device__ int place_of(int y, int x) const {
        const bool on_row = y == 0 || y == rows - 1, on_column = x == 0 || x == columns - 1;
        if (!copies || !(on_row || on_column)) return -1;
        if (!on_column) return (y ? columns : 0) + x;
        if (!on_row) return 2 * columns + (x ? rows : 0) + y;
        return 2 * (columns + rows) + (2 * (y > 0) + (x > 0)) * CORNER_PLACES +
               blockIdx.x % CORNER_PLACES;
    }

    // The pixel's row and column.
    __device__ int2 pixel_of(int place) const {
        if (place < 2 * columns) return {place < columns ? 0 : rows - 1, place % columns};
        place -= 2 * columns;
        if (place < 2 * rows) return {place % rows, place < rows ? 0 : columns - 1};
        const int corner = (place - 2 * rows) / CORNER_PLACES;
        return {corner / 2 * (rows - 1), corner % 2 * (columns - 1)};
    }

    __device__ float *at(int64_t plane, int place) const {
        return data + (plane * places + place) * copies;
    }
};

} // namespace avk::adacof::tiled
