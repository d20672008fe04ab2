// Products of f32 on the tensor cores. TF32 holds a denormal only to a multiple of 2^-136, and the
// largest floats round to infinity, so a warp that meets such an operand multiplies in true f32.
#ifndef FUSER_TF32_H
#define FUSER_TF32_H

#include "fuser_tensor_cores.h"

namespace fuser {

namespace detail {

// Rounds to 11 significant bits by Veltkamp's split. False unless each result is a finite TF32: a
// denormal keeps bits that the format lacks, and from about 2^115 the split gives NaN.
template <int N> FUSER_INLINE bool to_tf32(float* rounded, const float* x) {
  unsigned bits = 0;
  bool has_nan = false;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float scaled = __fmul_rn(x[i], 8193.0f);
    rounded[i] = __fsub_rn(scaled, __fsub_rn(scaled, x[i]));
    bits |= __float_as_uint(rounded[i]);
    has_nan |= rounded[i] != rounded[i];
  }
  return ((bits & 0x1fff) == 0) & !has_nan;
}

// What Down x Across calls of `mma` add, by multiply-adds. Of four neighbouring lanes, lane t holds
// the terms t and t + 4 of their rows of `left`, and of their column of `right`.
template <int Down, int Across>
FUSER_INLINE void multiply_in_f32(float* sums, const float* left, const float* right) {
  const int lane = threadIdx.x, rows = lane & ~3, columns = (lane & 3) * 8;
#pragma unroll 1
  for (int term = 0; term < 8; ++term) {
    float a[Down * 2];
#pragma unroll
    for (int row = 0; row < Down * 2; ++row) {
      const float* const held = left + row / 2 * 4 + row % 2;
      a[row] = __shfl_sync(0xffffffffu, term < 4 ? held[0] : held[2], rows + term % 4);
    }
#pragma unroll
    for (int column = 0; column < Across * 2; ++column) {
      const float* const held = right + column / 2 * 2;
      const int holder = columns + column % 2 * 4 + term % 4;
      const float b = __shfl_sync(0xffffffffu, term < 4 ? held[0] : held[1], holder);
#pragma unroll
      for (int row = 0; row < Down * 2; ++row) {
        float& sum = sums[(row / 2 * Across + column / 2) * 4 + row % 2 * 2 + column % 2];
        sum = __fmaf_rn(a[row], b, sum);
      }
    }
  }
}

}  // namespace detail

// Adds a product of 16 Down rows by 8 Across columns to a warp's sums.
template <int Down, int Across>
FUSER_INLINE void mma_tf32(float* sums, const float* left, const float* right) {
  float a[Down * 4], b[Across * 2];
  const bool fits = detail::to_tf32<Down * 4>(a, left) & detail::to_tf32<Across * 2>(b, right);
  if (!__all_sync(0xffffffffu, fits)) {
    return detail::multiply_in_f32<Down, Across>(sums, left, right);
  }
#pragma unroll
  for (int i = 0; i < Down * Across; ++i) mma(sums + i * 4, a + i / Across * 4, b + i % Across * 2);
}

}  // namespace fuser

#endif
