// Cube cores, and the flags between the cores of a mixed block.
#pragma once

#include "api_buffers.h"

// With bisheng these are constants, as the kernel is compiled once for each kind of core.
#define ASCEND_IS_AIC (::sim::ascend::on_cube_core())
#define ASCEND_IS_AIV (!::sim::ascend::on_cube_core())

namespace AscendC {

inline void SetSyncBaseAddr(uint64_t address, FUSER_SIM_LINE) {
  sim::ascend::set_sync_address(FUSER_SIM_CALL, address);
}

template <uint8_t mode, pipe_t pipe> void CrossCoreSetFlag(uint16_t id, FUSER_SIM_LINE) {
  static_assert(mode == 1 || mode == 2, "the simulator has only flags within a block");
  static_assert(pipe != PIPE_S && pipe != PIPE_ALL, "a cross-core flag follows one copy or unit");
  const auto own = pipe == PIPE_FIX ? sim::ascend::kStore : sim::ascend::Pipe(pipe);
  sim::ascend::signal_cores(FUSER_SIM_CALL, own, pipe == PIPE_FIX, mode == 1, id);
}

inline void CrossCoreWaitFlag(uint16_t id, FUSER_SIM_LINE) {
  sim::ascend::await_cores(FUSER_SIM_CALL, id);
}

inline void SetHF32Mode(bool enabled, FUSER_SIM_LINE) {
  sim::ascend::set_hf32(FUSER_SIM_CALL, enabled);
}

}  // namespace AscendC
