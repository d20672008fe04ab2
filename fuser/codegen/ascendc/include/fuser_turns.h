// Transposes in the Unified Buffer, and what two of them can do in place of the far slower Gather.
// Elements have 16 or 32 bits, and no target may overlap its source.
#ifndef FUSER_TURNS_H
#define FUSER_TURNS_H

#include "fuser_parts.h"

namespace fuser {

namespace detail {

// A patch is what one repeat transposes: a block from each of this many rows.
constexpr int64_t kPatchRows = 16;

// Transposes `count` patches that lie a step apart. Only `rows` rows of each exist.
template <class T>
FUSER_INLINE void turn_patches(const LocalTensor<T>& to, const LocalTensor<T>& from, int64_t rows,
                               int64_t to_pitch, int64_t from_pitch, int64_t count,
                               int64_t to_step, int64_t from_step) {
  constexpr int64_t block = kPerBlock<T>, row_blocks = kPatchRows / block;
  LocalTensor<T> targets[kPatchRows], sources[kPatchRows];
  for (int64_t done = 0; done < count; done += kMostRepeats) {
    for (int64_t i = 0; i < kPatchRows; ++i) {
      targets[i] = to[done * to_step + i / row_blocks * to_pitch + i % row_blocks * block];
      sources[i] = from[done * from_step + min(i, rows - 1) * from_pitch];
    }
    const int64_t repeats = min(count - done, kMostRepeats);
    const bool steps = repeats > 1;  // a single repeat would take its step before it starts
    AscendC::TransDataTo5HD(
        targets, sources,
        AscendC::TransDataTo5HDParams(false, false, repeats, steps ? to_step / block : 0,
                                      steps ? from_step / block : 0));
  }
}

// The repeats run down the rows or along them, whichever takes fewer instructions.
template <class T>
FUSER_INLINE void turn_bits(const LocalTensor<T>& to, const LocalTensor<T>& from, int64_t rows,
                            int64_t columns, int64_t to_pitch, int64_t from_pitch) {
  constexpr int64_t block = kPerBlock<T>;
  const int64_t down = rows / kPatchRows, across = ceil_div(columns, block);
  int64_t row = 0;
  if (down > across) {
    for (int64_t column = 0; column < columns; column += block) {
      turn_patches(to[column * to_pitch], from[column], kPatchRows, to_pitch, from_pitch, down,
                   kPatchRows, kPatchRows * from_pitch);
    }
    row = down * kPatchRows;
  }
  for (; row < rows; row += kPatchRows) {
    turn_patches(to[row], from[row * from_pitch], rows - row, to_pitch, from_pitch, across,
                 block * to_pitch, block);
  }
}

}  // namespace detail

// Transposes `rows` by `columns` elements. It writes whole patches, so `to` needs room for both
// rounded up to 16.
template <class T>
FUSER_INLINE void turn(const LocalTensor<T>& to, const LocalTensor<T>& from, int64_t rows,
                       int64_t columns, int64_t to_pitch, int64_t from_pitch) {
  using detail::floats;
  using detail::halves;  // the instruction takes no bfloat16_t
  if constexpr (sizeof(T) == 2) {
    detail::turn_bits(halves(to), halves(from), rows, columns, to_pitch, from_pitch);
  } else {
    detail::turn_bits(floats(to), floats(from), rows, columns, to_pitch, from_pitch);
  }
}

// As `close_up`, for a stride of `Room`. Cut into 16 runs and transposed, the elements become rows,
// of which each `Room`-th is transposed back. `count` rounds up to 256; `from` and `turned` have
// `Room` times that, and 256 more.
template <int64_t Room, class Loaded, class T>
FUSER_INLINE void pick(const LocalTensor<T>& to, const LocalTensor<T>& from,
                       const LocalTensor<T>& turned, int64_t count, int64_t left, int64_t right,
                       int64_t pitch) {
  if (count <= 0 || left >= right) return;
  constexpr int64_t runs = detail::kPatchRows;
  const int64_t origin = detail::Spacing<Loaded, Room>(left, right, pitch, Room).origin;
  const int64_t first = origin % detail::kPerBlock<T>;
  const int64_t run = detail::round_up(ceil_div(count, runs), detail::kPatchRows);
  turn(turned, from[origin - first], runs, first + (run - 1) * Room + 1, runs, run * Room);
  AscendC::PipeBarrier<PIPE_V>();
  turn(to, turned[first * runs], run, runs, run, runs * Room);
}

constexpr int64_t kLeastInterleaved = detail::kPatchRows * kBlockLanes;

// Takes an element from each of four planes in turn. A plane has `count` elements, in whole blocks
// and at least `kLeastInterleaved`. `turned` is as large as `to`.
FUSER_INLINE void interleave(const LocalTensor<int32_t>& to, const LocalTensor<int32_t>& planes,
                             const LocalTensor<int32_t>& turned, int64_t count) {
  constexpr int64_t ways = 4, runs = detail::kPatchRows;
  for (int64_t done = 0; done < count;) {
    const int64_t at = min(done, count - kLeastInterleaved);  // a tail does some again
    const int64_t run = (count - at) / kLeastInterleaved * kBlockLanes;
    if (done > 0) AscendC::PipeBarrier<PIPE_V>();
    for (int64_t way = 0; way < ways; ++way) {
      turn(turned[way * runs], planes[way * count + at], runs, run, ways * runs, run);
    }
    AscendC::PipeBarrier<PIPE_V>();
    turn(to[ways * at], turned, ways * run, runs, ways * run, runs);
    done = at + runs * run;
  }
}

}  // namespace fuser

#endif
