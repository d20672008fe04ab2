// What the templates of kernel_operator.h call in the model's library, with types made values.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(default)

namespace AscendC {

enum class TPosition { VECIN, VECOUT, VECCALC };
enum class RoundMode {
  CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD
};
enum class CMPMODE { LT, GT, EQ, LE, GE, NE };
enum class SELMODE { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
// The hexadecimal digits are the Pipe that sets the flag and the one that waits.
enum class HardEvent {
  S_V = 0x01, S_MTE2 = 0x02, S_MTE3 = 0x03,
  V_S = 0x10, V_MTE2 = 0x12, V_MTE3 = 0x13,
  MTE2_S = 0x20, MTE2_V = 0x21, MTE2_MTE3 = 0x23,
  MTE3_S = 0x30, MTE3_V = 0x31, MTE3_MTE2 = 0x32,
};

int64_t GetBlockIdx();
int64_t GetBlockNum();

}  // namespace AscendC

namespace sim::ascend {

// On a cube core, kVector is the cube and kStore is FIX.
enum Pipe { kScalar, kVector, kLoad, kStore, kAllPipes };
enum class Type { i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32 };

// In groups, which the model tests by range: binary arithmetic, unary arithmetic, work on bits.
enum class Op {
  Add, Sub, Mul, Div, Max, Min,
  Abs, Exp, Ln, Sqrt, Rsqrt, Reciprocal, Relu,
  And, Or, Not, ShiftLeft, ShiftRight, Copy,
};
enum class Function {
  Tanh, Erf, Erfc, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Power, Fmod,
};

// A call in the kernel's source.
struct Call {
  const char* name;
  int line;
};

// The bytes of a LocalTensor. Only those up to its end may be touched through it.
struct Tile {
  Type type;
  int buffer;  // counted from 1; 0 in a tensor that was never assigned
  int64_t address, bytes;
};

// A tile with its strides in 32-byte blocks, or else a scalar of the tile's type.
struct Operand {
  Tile tile;
  int64_t block_stride = 1, repeat_stride = 8;
  const void* scalar = nullptr;
};

// The elements that a vector instruction works on.
struct Lanes {
  bool in_repeats;       // otherwise the first `count` elements, and strides do not apply
  int64_t count;         // in repeats: the leading lanes of each, unless there are `bits`
  const uint64_t* bits;  // one for each lane
  int64_t repeats;
};

// The rows of a copy, in the units of the call: blocks, or with `padded` bytes where the API says.
struct Rows {
  bool padded;
  int64_t count, length, source_gap, target_gap;
};

struct Padding {
  int64_t left, right;  // in elements
  const void* value;    // null for junk
};

// An operand or the result of a cube core, in global memory.
struct Matrix {
  Type type;
  void* address;
  int64_t leading;  // elements from one row to the next, or from one column
  bool by_rows;
};

// The cores of a block: a vector core, a cube core, or a cube core and two vector cores.
enum class Task { vector, cube, mixed };

void launch(const char* kernel, Task, int64_t blocks, void* stream, void (*run)(void*),
            void* arguments);

bool on_cube_core();
void require_cube_core(Call);
void set_hf32(Call, bool enabled);
void multiply(Call, const Matrix& a, const Matrix& b, const Matrix& c, int64_t m, int64_t n,
              int64_t k);
void set_sync_address(Call, uint64_t address);
void signal_cores(Call, Pipe, bool is_cube_pipe, bool among_vector_cores, int id);
void await_cores(Call, int id);

void open_pipe(Call, void* pipe);
void close_pipe();
void* current_pipe(Call);
// These two take the handle that the object had before, which must be 0, and return its new one.
int init_buffer(Call, int buffer, int64_t bytes);
int init_queue(Call, int queue, AscendC::TPosition, int depth, int64_t buffers, int64_t bytes);
Tile get_buffer(Call, int buffer, Type);
Tile allocate(Call, int queue, Type);
void enqueue(Call, int queue, const Tile&);
Tile dequeue(Call, int queue, Type);
void release(Call, int queue, const Tile&);
Tile shorten(Call, const Tile&, int64_t offset_bytes, int64_t bytes);

int fetch_event(Call, AscendC::HardEvent, bool reserve);
void release_event(Call, AscendC::HardEvent, int id);
void set_flag(Call, AscendC::HardEvent, int id);
void wait_flag(Call, AscendC::HardEvent, int id);
void barrier(Call, Pipe);

void get_local(Call, const Tile&, int64_t index, void* value);
void set_local(Call, const Tile&, int64_t index, const void* value);
void get_global(Call, const void* address, Type, void* value);

Rows whole_blocks(Call, Type, int64_t count);
void copy_in(Call, const Tile& target, const void* source, const Rows&, const Padding&);
void copy_out(Call, void* target, const Tile& source, const Rows&);
void copy_local(Call, const Tile& target, const Tile& source, const Rows&);

// An op with one source takes it twice.
void elementwise(Call, Op, const Lanes&, const Operand& target, const Operand&, const Operand&);
// `target * a + b`, or `a * b + target`.
void multiply_add(Call, bool scales_target, const Lanes&, const Operand& target, const Operand& a,
                  const Operand& b);
void cast(Call, AscendC::RoundMode, const Lanes&, const Operand& target, const Operand&);
void compare(Call, AscendC::CMPMODE, const Lanes&, const Operand& target, const Operand&,
             const Operand&);
void select(Call, AscendC::SELMODE, const Lanes&, const Operand& target, const Tile& mask,
            const Operand&, const Operand&);
void broadcast_blocks(Call, int64_t repeats, const Operand& target, const Tile& source);
void gather(Call, const Lanes&, const Operand& target, const Tile& source, const Tile& offsets,
            int64_t base);
void count_up(Call, const Tile& target, const void* first, int64_t count);
void reduce(Call, Op, bool each_block, AscendC::ReduceOrder, const Lanes&, const Operand& target,
            const Operand& source);
void math(Call, Function, int64_t count, const Tile& target, const Tile&, const Tile&,
          const Tile& scratch);
// Faults unless low <= value <= high.
void check_range(Call, const char* what, int64_t value, int64_t low, int64_t high);
[[noreturn]] void index_out_of_range(int64_t index, int64_t extent);

}  // namespace sim::ascend

#pragma GCC visibility pop
