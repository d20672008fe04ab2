#include "fragments.h"

#include <cmath>
#include <cstdint>
#include <cstring>

#include "../common/floats.h"
#include "races.h"

namespace sim::cuda {
namespace {

using fuser::model::WarpOp;

template <class T> T element(const void* array, int at) {
  T value;
  memcpy(&value, static_cast<const char*>(array) + at * sizeof(T), sizeof(T));
  return value;
}

void load_matrices(const Fragments* const* lanes, bool turned) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    uint16_t halves[8];
    for (int at = 0; at < 8; ++at) {
      const int matrix = at / 2, row = lane / 4, column = lane % 4 * 2 + at % 2;
      const void* const named = lanes[8 * matrix + (turned ? column : row)]->first;
      halves[at] = element<uint16_t>(named, turned ? row : column);
    }
    memcpy(lanes[lane]->result, halves, sizeof halves);
  }
}

float as_tf32(uint32_t bits) {
  if (bits & 0x1fff) fault("mma: the operand %#x is not rounded to TF32", bits);
  return sim::bit_cast<float>(bits);
}

// The manual leaves the rounding open. Chips have been seen to truncate, so the model does.
float truncated(double sum) {
  const float nearest = float(sum);
  const bool grew = std::isfinite(nearest) && std::fabs(nearest) > std::fabs(sum);
  return grew ? sim::bit_cast<float>(sim::bit_cast<uint32_t>(nearest) - 1) : nearest;
}

template <class T, class Widen> void multiply(const Fragments* const* lanes, Widen widen) {
  constexpr int each = 4 / sizeof(T), terms = 8 * each;
  double a[16][terms], b[terms][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int at = 0; at < 4 * each; ++at) {
      const int j = at / each, g = lane / 4, k = lane % 4 * each + at % each;
      a[g + j % 2 * 8][k + j / 2 * 4 * each] = widen(element<T>(lanes[lane]->first, at));
      if (j < 2) b[k + j * 4 * each][g] = widen(element<T>(lanes[lane]->second, at));
    }
  }
  for (int row = 0; row < 16; ++row) {
    double products[8] = {};
    for (int k = 0; k < terms; ++k) {
      for (int column = 0; column < 8; ++column) products[column] += a[row][k] * b[k][column];
    }
    for (int column = 0; column < 8; ++column) {
      float* const sums = static_cast<float*>(lanes[row % 8 * 4 + column / 2]->result);
      float& sum = sums[row / 8 * 2 + column % 2];
      sum = truncated(sum + products[column]);
    }
  }
}

}  // namespace

void exchange_fragments(WarpOp op, const Fragments* const* lanes) {
  if (op == WarpOp::mma_f16) multiply<uint16_t>(lanes, sim::f16_to_float);
  else if (op == WarpOp::mma_bf16) multiply<uint16_t>(lanes, sim::bf16_to_float);
  else if (op == WarpOp::mma_tf32) multiply<uint32_t>(lanes, as_tf32);
  else load_matrices(lanes, op == WarpOp::load_matrices_turned);
}

}  // namespace sim::cuda
