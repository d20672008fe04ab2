// The vector API. Most calls have a count form, and a repeat form with a mask and strides.
#pragma once

#include "api_strides.h"

namespace AscendC {

#define FUSER_SIM_UNPACK(...) __VA_ARGS__

// Both forms of a call. In `body`, FUSER_SIM_AT gives a parameter the strides of the same name.
#define FUSER_SIM_FORMS(types, name, parameters, Strides, body)                   \
  template <FUSER_SIM_UNPACK types>                                               \
  void name(FUSER_SIM_UNPACK parameters, int64_t count, FUSER_SIM_LINE) {         \
    const sim::ascend::Lanes lanes = sim::ascend::leading(count);                 \
    const Strides strides;                                                        \
    FUSER_SIM_UNPACK body;                                                        \
  }                                                                               \
  template <FUSER_SIM_UNPACK types>                                               \
  void name(FUSER_SIM_UNPACK parameters, sim::ascend::Mask mask, int64_t repeats, \
            const Strides& strides, FUSER_SIM_LINE) {                             \
    strides.sim_check(FUSER_SIM_CALL);                                            \
    const sim::ascend::Lanes lanes = mask.repeated(repeats);                      \
    FUSER_SIM_UNPACK body;                                                        \
  }

#define FUSER_SIM_AT(name) \
  sim::ascend::operand(name, strides.name##BlkStride, strides.name##RepStride)

#define FUSER_SIM_ELEMENTWISE(name, op, types, sources, Strides, first, second)           \
  FUSER_SIM_FORMS((class T), name, (const LocalTensor<T>& dst, FUSER_SIM_UNPACK sources), \
                  Strides,                                                                \
                  (FUSER_SIM_TAKES(T, types);                                             \
                   sim::ascend::elementwise(FUSER_SIM_CALL, sim::ascend::Op::op, lanes,   \
                                            FUSER_SIM_AT(dst), first, second)))

#define FUSER_SIM_UNARY(name, types)                                                       \
  FUSER_SIM_ELEMENTWISE(name, name, types, (const LocalTensor<T>& src), UnaryRepeatParams, \
                        FUSER_SIM_AT(src), FUSER_SIM_AT(src))
#define FUSER_SIM_BINARY(name, types)                                             \
  FUSER_SIM_ELEMENTWISE(name, name, types,                                        \
                        (const LocalTensor<T>& src0, const LocalTensor<T>& src1), \
                        BinaryRepeatParams, FUSER_SIM_AT(src0), FUSER_SIM_AT(src1))
#define FUSER_SIM_WITH_SCALAR(name, op, types)                                         \
  FUSER_SIM_ELEMENTWISE(name, op, types, (const LocalTensor<T>& src, const T& scalar), \
                        UnaryRepeatParams, FUSER_SIM_AT(src), sim::ascend::operand(scalar))

FUSER_SIM_BINARY(Add, kArithmetic)
FUSER_SIM_BINARY(Sub, kArithmetic)
FUSER_SIM_BINARY(Mul, kArithmetic)
FUSER_SIM_BINARY(Div, kFloats)
FUSER_SIM_BINARY(Max, kArithmetic)
FUSER_SIM_BINARY(Min, kArithmetic)
FUSER_SIM_BINARY(And, kLogical)
FUSER_SIM_BINARY(Or, kLogical)
FUSER_SIM_WITH_SCALAR(Adds, Add, kArithmetic)
FUSER_SIM_WITH_SCALAR(Muls, Mul, kArithmetic)
FUSER_SIM_WITH_SCALAR(Maxs, Max, kArithmetic)
FUSER_SIM_WITH_SCALAR(Mins, Min, kArithmetic)
FUSER_SIM_WITH_SCALAR(ShiftLeft, ShiftLeft, kShiftable)
FUSER_SIM_WITH_SCALAR(ShiftRight, ShiftRight, kShiftable)
FUSER_SIM_UNARY(Abs, kFloats)
FUSER_SIM_UNARY(Exp, kFloats)
FUSER_SIM_UNARY(Ln, kFloats)
FUSER_SIM_UNARY(Sqrt, kFloats)
FUSER_SIM_UNARY(Rsqrt, kFloats)
FUSER_SIM_UNARY(Reciprocal, kFloats)
FUSER_SIM_UNARY(Relu, kComparable)
FUSER_SIM_UNARY(Not, kLogical)

#define FUSER_SIM_MULTIPLY_ADD(name, scales_target)                                           \
  FUSER_SIM_FORMS(                                                                            \
      (class T), name,                                                                        \
      (const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1),    \
      BinaryRepeatParams,                                                                     \
      (FUSER_SIM_TAKES(T, kFloats);                                                           \
       sim::ascend::multiply_add(FUSER_SIM_CALL, scales_target, lanes, FUSER_SIM_AT(dst),     \
                                 FUSER_SIM_AT(src0), FUSER_SIM_AT(src1))))

FUSER_SIM_MULTIPLY_ADD(FusedMulAdd, true)
FUSER_SIM_MULTIPLY_ADD(MulAddDst, false)

FUSER_SIM_FORMS(
    (class T, class U), Cast,
    (const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode), UnaryRepeatParams,
    (static_assert(sim::ascend::cast_modes(FUSER_SIM_TYPE(U), FUSER_SIM_TYPE(T)) != 0,
                   "Atlas A2 lacks this call for this pair of types");
     sim::ascend::cast(FUSER_SIM_CALL, mode, lanes, FUSER_SIM_AT(dst), FUSER_SIM_AT(src))))

FUSER_SIM_FORMS(
    (class T, class U), Compare,
    (const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
     CMPMODE mode),
    BinaryRepeatParams,
    (FUSER_SIM_TAKES(T, kComparable); FUSER_SIM_TAKES(U, kSet<uint8_t>);
     sim::ascend::compare(FUSER_SIM_CALL, mode, lanes, FUSER_SIM_AT(dst), FUSER_SIM_AT(src0),
                          FUSER_SIM_AT(src1))))

FUSER_SIM_FORMS(
    (class T, class U), CompareScalar,
    (const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode),
    UnaryRepeatParams,
    (FUSER_SIM_TAKES(T, kComparable); FUSER_SIM_TAKES(U, kSet<uint8_t>);
     sim::ascend::compare(FUSER_SIM_CALL, mode, lanes, FUSER_SIM_AT(dst), FUSER_SIM_AT(src),
                          sim::ascend::operand(scalar))))

#define FUSER_SIM_SELECT(Second)                                                       \
  FUSER_SIM_FORMS((class T, class U), Select,                                          \
                  (const LocalTensor<T>& dst, const LocalTensor<U>& bits,              \
                   const LocalTensor<T>& src0, Second src1, SELMODE mode),             \
                  BinaryRepeatParams,                                                  \
                  (FUSER_SIM_TAKES(T, kFloats); FUSER_SIM_TAKES(U, kUnsigned);         \
                   sim::ascend::select(FUSER_SIM_CALL, mode, lanes, FUSER_SIM_AT(dst), \
                                       bits.sim_tile, FUSER_SIM_AT(src0), FUSER_SIM_AT(src1))))

FUSER_SIM_SELECT(const LocalTensor<T>&)
FUSER_SIM_SELECT(T)

template <class T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, int64_t count, FUSER_SIM_LINE) {
  FUSER_SIM_TAKES(T, kMovable);
  using namespace sim::ascend;
  elementwise(FUSER_SIM_CALL, Op::Copy, leading(count), operand(dst), operand(scalar),
              operand(scalar));
}

template <class T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, sim::ascend::Mask mask, int64_t repeats,
               int64_t block_stride, int64_t repeat_stride, FUSER_SIM_LINE) {
  FUSER_SIM_TAKES(T, kMovable);
  using namespace sim::ascend;
  check_range(FUSER_SIM_CALL, "dstRepeatStride", repeat_stride, 0, 255);
  elementwise(FUSER_SIM_CALL, Op::Copy, mask.repeated(repeats),
              operand(dst, block_stride, repeat_stride), operand(scalar), operand(scalar));
}

template <class T>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, sim::ascend::Mask mask,
          int64_t repeats, const CopyRepeatParams& strides, FUSER_SIM_LINE) {
  FUSER_SIM_TAKES(T, kMovable);
  using namespace sim::ascend;
  check_range(FUSER_SIM_CALL, "dstRepeatSize", strides.dstRepeatSize, 0, 4095);
  check_range(FUSER_SIM_CALL, "srcRepeatSize", strides.srcRepeatSize, 0, 4095);
  const Operand source = operand(src, strides.srcStride, strides.srcRepeatSize);
  elementwise(FUSER_SIM_CALL, Op::Copy, mask.repeated(repeats),
              operand(dst, strides.dstStride, strides.dstRepeatSize), source, source);
}

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats,
          const BrcbRepeatParams& strides, FUSER_SIM_LINE) {
  FUSER_SIM_TAKES(T, kMovable);
  sim::ascend::broadcast_blocks(FUSER_SIM_CALL, repeats, FUSER_SIM_AT(dst), src.sim_tile);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, int64_t count, FUSER_SIM_LINE) {
  FUSER_SIM_TAKES(T, kMovable);
  using namespace sim::ascend;
  gather(FUSER_SIM_CALL, leading(count), operand(dst), src.sim_tile, offsets.sim_tile, base);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, sim::ascend::Mask mask,
            int64_t repeats, int64_t repeat_stride, FUSER_SIM_LINE) {
  FUSER_SIM_TAKES(T, kMovable);
  using namespace sim::ascend;
  gather(FUSER_SIM_CALL, mask.repeated(repeats), operand(dst, 1, repeat_stride), src.sim_tile,
         offsets.sim_tile, base);
}

template <class T>
void CreateVecIndex(LocalTensor<T> dst, const T& first, int64_t count, FUSER_SIM_LINE) {
  FUSER_SIM_TAKES(T, kArithmetic);
  sim::ascend::count_up(FUSER_SIM_CALL, dst.sim_tile, &first, count);
}

// The whole and the block reductions take their mask and repeat count in opposite orders.
#define FUSER_SIM_REDUCE(name, op, each_block, order, first, second, ...)                          \
  template <class T>                                                                               \
  void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, first, second,                   \
            int64_t dst_repeat_stride, int64_t src_block_stride, int64_t src_repeat_stride,        \
            __VA_ARGS__) {                                                                         \
    FUSER_SIM_TAKES(T, kFloats);                                                                   \
    using namespace sim::ascend;                                                                   \
    reduce(FUSER_SIM_CALL, Op::op, each_block, order, mask.repeated(repeats),                      \
           operand(dst, 1, dst_repeat_stride), operand(src, src_block_stride, src_repeat_stride)); \
  }
#define FUSER_SIM_WHOLE_EXTREME(name, op)                                           \
  FUSER_SIM_REDUCE(name, op, false, order, sim::ascend::Mask mask, int64_t repeats, \
                   ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, FUSER_SIM_LINE)
#define FUSER_SIM_BLOCK_REDUCE(name, op)                                           \
  FUSER_SIM_REDUCE(name, op, true, ReduceOrder::ORDER_ONLY_VALUE, int64_t repeats, \
                   sim::ascend::Mask mask, FUSER_SIM_LINE)

FUSER_SIM_REDUCE(WholeReduceSum, Add, false, ReduceOrder::ORDER_ONLY_VALUE, sim::ascend::Mask mask,
                 int64_t repeats, FUSER_SIM_LINE)
FUSER_SIM_WHOLE_EXTREME(WholeReduceMax, Max)
FUSER_SIM_WHOLE_EXTREME(WholeReduceMin, Min)
FUSER_SIM_BLOCK_REDUCE(BlockReduceSum, Add)
FUSER_SIM_BLOCK_REDUCE(BlockReduceMax, Max)
FUSER_SIM_BLOCK_REDUCE(BlockReduceMin, Min)

#define FUSER_SIM_MATH(name, second, ...)                                                        \
  template <class T>                                                                             \
  void name(const LocalTensor<T>& dst, __VA_ARGS__, const LocalTensor<uint8_t>& scratch,         \
            int64_t count, FUSER_SIM_LINE) {                                                     \
    static_assert(FUSER_SIM_TYPE(T) == sim::ascend::Type::f32, "the simulator has this in f32"); \
    sim::ascend::math(FUSER_SIM_CALL, sim::ascend::Function::name, count, dst.sim_tile,          \
                      src0.sim_tile, second.sim_tile, scratch.sim_tile);                         \
  }
#define FUSER_SIM_UNARY_MATH(name) FUSER_SIM_MATH(name, src0, const LocalTensor<T>& src0)

FUSER_SIM_UNARY_MATH(Tanh)
FUSER_SIM_UNARY_MATH(Erf)
FUSER_SIM_UNARY_MATH(Erfc)
FUSER_SIM_UNARY_MATH(Sin)
FUSER_SIM_UNARY_MATH(Cos)
FUSER_SIM_UNARY_MATH(Tan)
FUSER_SIM_UNARY_MATH(Asin)
FUSER_SIM_UNARY_MATH(Acos)
FUSER_SIM_UNARY_MATH(Atan)
FUSER_SIM_UNARY_MATH(Sinh)
FUSER_SIM_UNARY_MATH(Cosh)
FUSER_SIM_UNARY_MATH(Asinh)
FUSER_SIM_UNARY_MATH(Acosh)
FUSER_SIM_UNARY_MATH(Atanh)
FUSER_SIM_MATH(Power, src1, const LocalTensor<T>& src0, const LocalTensor<T>& src1)
FUSER_SIM_MATH(Fmod, src1, const LocalTensor<T>& src0, const LocalTensor<T>& src1)

}  // namespace AscendC
