// Brcb, Gather, TransDataTo5HD and CreateVecIndex.
#include <bitset>

#include "api_rearrange.h"
#include "costs.h"
#include "vector_unit.h"

namespace sim::ascend {

void broadcast_blocks(Call call, int64_t repeats, const Operand& target, const Tile& source) {
  Calling calling(call);
  check_tile(source);
  const int size = size_of(source.type), per_block = kBlockBytes / size;
  VectorInstruction instruction({true, kRepeatBytes / size, nullptr, repeats}, size);
  Register result;
  while (instruction.next()) {
    for (int block = 0; block < 8; ++block) {
      const Lane lane = instruction.read(source, (instruction.repeat * 8 + block) * size, size);
      std::fill_n(result + block * per_block, per_block, lane);
    }
    instruction.store(target, result);
  }
}

void gather(Call call, const Lanes& lanes, const Operand& target, const Tile& source,
            const Tile& offsets, int64_t base) {
  Calling calling(call);
  check_tile(source);
  check_tile(offsets);
  const int size = size_of(source.type);
  // Unlike other count forms, this one keeps its number of whole repeats in 8 bits.
  if (!lanes.in_repeats) check_range("count", lanes.count, 0, 256 * kRepeatBytes / size - 1);
  VectorInstruction instruction(lanes, size, ceil_div(kRepeatBytes / size, kGatherLanesPerCycle));
  Register result;
  while (instruction.next()) {
    for (int i = 0; i < instruction.width; ++i) {
      if (!instruction.active[i]) continue;
      const int64_t index = instruction.repeat * instruction.width + i;
      const Lane offset = instruction.read(offsets, 4 * index, 4);
      if (offset.poison) poison_escapes(formatted("the address of element %ld", index));
      if (offset.bits % size || base % size) {
        fault("alignment: offset %ld points inside an element; offsets count bytes", index);
      }
      result[i] = instruction.read(source, base + offset.bits, size);
    }
    instruction.store(target, result);
  }
}

// The 16 source blocks are the rows of a matrix, and its columns fill the target blocks in turn.
void transpose_blocks(Call call, int64_t repeats, const BlockList& target,
                      const BlockList& source) {
  Calling calling(call);
  check_range("repeatTimes", repeats, 0, 255);
  check_range("dstRepStride", target.repeat_stride, 0, 65535);
  check_range("srcRepStride", source.repeat_stride, 0, 65535);
  if (repeats == 1 && (target.repeat_stride || source.repeat_stride)) {
    fault("range: a single repeat starts one stride past its lists; give it strides of 0");
  }
  for (int i = 0; i < kListedBlocks; ++i) {
    check_tile(target.blocks[i]);
    check_tile(source.blocks[i]);
  }
  const int size = size_of(source.blocks[0].type);
  core->pipes.issue(kScalar, 2 * kListedBlocks * kListedBlockCycles);
  Instruction instruction(kVector, kVectorStartCycles + repeats * kTransposeRepeatCycles);
  std::bitset<kUnifiedBufferBytes / kBlockBytes> written;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    const auto touch = [&](const BlockList& list, int i, Touch how) {
      const int64_t offset = repeat * list.repeat_stride * kBlockBytes;
      return instruction.touch(list.blocks[i], offset, kBlockBytes, how);
    };
    int64_t rows[kListedBlocks];
    for (int i = 0; i < kListedBlocks; ++i) rows[i] = touch(source, i, Touch::read);
    for (int i = 0, element = 0; i < kListedBlocks; ++i) {
      const int64_t block = touch(target, i, Touch::write);
      // The order of the writes is not documented.
      if (written[block / kBlockBytes]) {
        fault("overlap: two targets share byte %ld of the Unified Buffer", block);
      }
      written[block / kBlockBytes] = true;
      for (int64_t to = block; to < block + kBlockBytes; to += size, ++element) {
        const int64_t from = rows[element % kListedBlocks] + element / kListedBlocks * size;
        memcpy(local_data + to, local_data + from, size);
        memcpy(local_poison + to, local_poison + from, size);
      }
    }
  }
}

// Not one instruction: the scalar unit writes the first block, computing in float, and a chain of
// additions extends it. So it has the hazards of both pipes.
void count_up(Call call, const Tile& target, const void* first, int64_t count) {
  Calling calling(call);
  check_tile(target);
  check_range("count", count, 0, INT32_MAX);
  const Type type = target.type;
  const int size = size_of(type), per_block = kBlockBytes / size, width = kRepeatBytes / size;
  const auto typed = [=](float value) {
    return is_float(type) ? from_float(type, value) : Lane{uint64_t(int64_t(value)), 0};
  };
  const Lane start = scalar_lane(type, first);
  const float value = is_float(type) ? to_float(type, start) : to_integer(type, start.bits);
  for (int i = 0; i < per_block && i < count; ++i) {
    Instruction(kScalar, kLocalScalarCycles).write(target, i * size, size, typed(value + i));
  }
  const int id = core->pipes.free_id(HardEvent::S_V, false);
  core->pipes.set(HardEvent::S_V, id);
  core->pipes.wait(HardEvent::S_V, id);
  const auto from = [&](int64_t index) {
    const int64_t skip = index * size;
    return Operand{{type, target.buffer, target.address + skip, target.bytes - skip}};
  };
  for (int64_t done = per_block; done < count;) {
    const int64_t step = done < width ? per_block : width;
    const Lane addend = typed(step);
    if (done > per_block) core->pipes.barrier(kVector);
    elementwise(call, Op::Add, {false, std::min(step, count - done), nullptr, 0}, from(done),
                from(done - step), {{type}, 1, 8, &addend.bits});
    done += step;
  }
}

}  // namespace sim::ascend
