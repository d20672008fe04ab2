// A matrix product on a cube core, through CATLASS, and the flags that hand its sums to the core's
// two vector cores.
#ifndef FUSER_CUBE_H
#define FUSER_CUBE_H

#include "fuser_tiles.h"

#if !__has_include("catlass/catlass.hpp")
#error "a matrix product needs CATLASS 1.3 or later; set FUSER_CATLASS to a checkout of it"
#endif
#ifndef CATLASS_ARCH
#define CATLASS_ARCH 2201  // Atlas A2 and A3
#endif
#include "catlass/catlass.hpp"
#include "catlass/arch/arch.hpp"
#include "catlass/arch/resource.hpp"
#include "catlass/gemm/block/block_mmad.hpp"
#include "catlass/gemm/dispatch_policy.hpp"
#include "catlass/gemm/gemm_type.hpp"
#include "catlass/layout/layout.hpp"

namespace fuser {

using Catlass::layout::ColumnMajor;
using Catlass::layout::RowMajor;

// Multiplies tiles of up to 128 rows and 256 columns, whose sums fill L0C. Two buffers of 512 bytes
// of terms fit L1, and two of 128 bytes fit L0A and L0B.
template <class T, class LayoutA, class LayoutB, class Result> class Cube {
  template <uint32_t bytes> using Tile = Catlass::GemmShape<128, 256, bytes / sizeof(T)>;
  template <class Element, class Layout> using Matrix = Catlass::Gemm::GemmType<Element, Layout>;
  using Block = Catlass::Gemm::Block::BlockMmad<Catlass::Gemm::MmadAtlasA2Pingpong<true>, Tile<512>,
                                                Tile<128>, Matrix<T, LayoutA>, Matrix<T, LayoutB>,
                                                Matrix<Result, RowMajor>>;

 public:
  // The mode outlives a kernel, so true f32 does not rely on what the last one left.
  FUSER_INLINE Cube() : block_(resource_) { AscendC::SetHF32Mode(false); }
  FUSER_INLINE ~Cube() { AscendC::PipeBarrier<PIPE_ALL>(); }

  // Each stride is that of the axis that is not contiguous. No size is 0.
  FUSER_INLINE void multiply(const GlobalTensor<Result>& to, int64_t stride,
                             const GlobalTensor<T>& a, int64_t a_stride, const GlobalTensor<T>& b,
                             int64_t b_stride, uint32_t m, uint32_t n, uint32_t k) {
    block_(a, LayoutA(m, k, a_stride), b, LayoutB(k, n, b_stride), to, RowMajor(m, n, stride),
           Catlass::GemmCoord(m, n, k));
  }

 private:
  Catlass::Arch::Resource<Catlass::Arch::AtlasA2> resource_;
  Block block_;
};

// In a mixed block. The cube core gets the index of its first vector core.
FUSER_INLINE int64_t vector_core_index() {
  if ASCEND_IS_AIC {
    return 2 * AscendC::GetBlockIdx();
  }
  return AscendC::GetBlockIdx();
}

// The sums of a block take turns in two slots of the workspace. Each slot has a flag that says it
// is full and one that says it is free, so no flag is set again before it has been waited for.
constexpr uint8_t kWithinBlock = 2;  // the mode of a flag between a cube core and its vector cores
constexpr uint16_t kFullFlags = 0, kFreeFlags = 2;

FUSER_INLINE void sums_written(int64_t slot) {
  AscendC::CrossCoreSetFlag<kWithinBlock, PIPE_FIX>(kFullFlags + slot);
}
FUSER_INLINE void await_sums(int64_t slot) { AscendC::CrossCoreWaitFlag(kFullFlags + slot); }
FUSER_INLINE void sums_read(int64_t slot) {
  AscendC::CrossCoreSetFlag<kWithinBlock, PIPE_MTE2>(kFreeFlags + slot);
}
FUSER_INLINE void await_slot(int64_t slot) { AscendC::CrossCoreWaitFlag(kFreeFlags + slot); }

}  // namespace fuser

#endif
