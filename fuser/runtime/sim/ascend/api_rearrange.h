// Transposes within the Unified Buffer.
#pragma once

#include "api_buffers.h"

#pragma GCC visibility push(default)

namespace sim::ascend {

constexpr int kListedBlocks = 16;
constexpr unsigned kTransposable = kFloats | kShiftable | kSet<int8_t, uint8_t>;

// The blocks of the first repeat, and how many blocks further those of the next one lie.
struct BlockList {
  Tile blocks[kListedBlocks];
  int64_t repeat_stride;
};

void transpose_blocks(Call, int64_t repeats, const BlockList& target, const BlockList& source);

}  // namespace sim::ascend

#pragma GCC visibility pop

namespace AscendC {

// The real counts have 8 and 16 bits. Here they are wide, so that the model sees an overflow.
struct TransDataTo5HDParams {
  TransDataTo5HDParams() {}
  TransDataTo5HDParams(bool dst_high, bool src_high, int64_t repeats, int64_t dst_repeat,
                       int64_t src_repeat)
      : dstHighHalf(dst_high), srcHighHalf(src_high), repeatTimes(repeats),
        dstRepStride(dst_repeat), srcRepStride(src_repeat) {}

  bool dstHighHalf = false, srcHighHalf = false;  // for 8-bit elements only
  int64_t repeatTimes = 1, dstRepStride = 0, srcRepStride = 0;
};

template <class T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[sim::ascend::kListedBlocks],
                    const LocalTensor<T> (&src)[sim::ascend::kListedBlocks],
                    const TransDataTo5HDParams& params, FUSER_SIM_LINE) {
  using namespace sim::ascend;
  static_assert(sizeof(T) > 1, "the simulator has this for 16 and 32 bits");
  FUSER_SIM_TAKES(T, kTransposable);
  BlockList target = {{}, params.dstRepStride}, source = {{}, params.srcRepStride};
  for (int i = 0; i < kListedBlocks; ++i) {
    target.blocks[i] = dst[i].sim_tile;
    source.blocks[i] = src[i].sim_tile;
  }
  transpose_blocks(FUSER_SIM_CALL, params.repeatTimes, target, source);
}

}  // namespace AscendC
