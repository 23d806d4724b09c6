// What nvcc declares and clang 19 does not. Only device code calls these, and clang compiles none.
#pragma once

template <typename T>
__device__ T __ldcs(const T *from);
template <typename T>
__device__ void __stcs(T *to, T value);
template <typename T>
__device__ void __stwb(T *to, T value);
