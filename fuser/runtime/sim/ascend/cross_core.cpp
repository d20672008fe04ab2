#include "cross_core.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <utility>

#include "costs.h"
#include "instruction.h"

namespace sim::ascend {
namespace {

constexpr size_t kStackBytes = 1 << 20, kStackGuardBytes = 1 << 16;
constexpr size_t kMostSignals = 15;  // a flag's counter has four bits

struct Strand {
  ucontext_t context;
  char* stack;  // lasts as long as the process
  bool ended;
  int awaited;  // the flag that it waits for, or -1
};

ucontext_t scheduler;
Strand strands[kCoresInBlock];
void (*kernel)(void*);
void* kernel_arguments;

void start_strand() {
  kernel(kernel_arguments);
  strands[core->member].ended = true;
}

void prepare(Strand& strand) {
  if (!strand.stack) {
    void* pages = mmap(nullptr, kStackGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) fault("out of memory for the simulator's stacks");
    mprotect(pages, kStackGuardBytes, PROT_NONE);
    strand.stack = static_cast<char*>(pages) + kStackGuardBytes;
  }
  getcontext(&strand.context);
  strand.context.uc_stack.ss_sp = strand.stack;
  strand.context.uc_stack.ss_size = kStackBytes;
  strand.context.uc_link = &scheduler;
  makecontext(&strand.context, start_strand, 0);
  strand.ended = false;
  strand.awaited = -1;
}

// The cube core signals both vector cores, or both of those signal it. Between themselves, they
// signal both, and each waits for both.
bool has_arrived(const Core& waiter, int id) {
  const auto& from = waiter.inbox[id];
  return !from[kCubeCore].empty() || (!from[0].empty() && !from[1].empty());
}

void check_flag(int id) {
  if (core->launch.task != Task::mixed) fault("task: cross-core flags need a __mix__ kernel");
  if (!core->has_sync_address) fault("sync address: call SetSyncBaseAddr on this core first");
  check_range("flagId", id, 0, kCrossCoreFlags - 1);
}

void check_inbox_empty() {
  for (int id = 0; id < kCrossCoreFlags; ++id) {
    for (const std::list<Signal>& signals : core->inbox[id]) {
      if (signals.empty()) continue;
      fault("flag: cross-core flag %d, set at line %d, is left set for the next kernel", id,
            signals.front().call.line);
    }
  }
}

}  // namespace

void run_together(void (*run)(void*), void* arguments) {
  kernel = run;
  kernel_arguments = arguments;
  for (Strand& strand : strands) prepare(strand);
  for (bool any_ran = true; std::exchange(any_ran, false);) {
    for (int member : {kCubeCore, 0, 1}) {
      Strand& strand = strands[member];
      enter_core(member);
      if (strand.ended || (strand.awaited >= 0 && !has_arrived(*core, strand.awaited))) continue;
      swapcontext(&scheduler, &strand.context);
      any_ran = true;
    }
  }
  for (int member = 0; member < kCoresInBlock; ++member) {
    if (strands[member].ended) continue;
    enter_core(member);
    const int id = strands[member].awaited;
    const bool needs_both = member == kCubeCore || !core->inbox[id][member].empty();
    fault("flag: cross-core flag %d is not set by %s, so the wait hangs", id,
          needs_both ? "both vector cores" : "the cube core");
  }
  for (int member = 0; member < kCoresInBlock; ++member) {
    enter_core(member);
    check_inbox_empty();
  }
}

void set_sync_address(Call call, uint64_t address) {
  Calling calling(call);
  if (address != uintptr_t(&hardware_sync_area)) {
    fault("sync address: %#lx did not come from aclrtGetHardwareSyncAddr", address);
  }
  core->has_sync_address = true;
}

void signal_cores(Call call, Pipe pipe, bool is_cube_pipe, bool among_vector_cores, int id) {
  Calling calling(call);
  check_flag(id);
  if (pipe != kLoad && is_cube_pipe != core->is_cube()) fault("task: this core lacks that pipe");
  if (among_vector_cores && core->is_cube()) fault("task: mode 1 is for vector cores");
  const Pipes::Clock clock = core->pipes.drained(pipe);
  Signal signal = {core->finished, clock.cycle + kCrossCoreCycles, call};
  signal.finished[core->member] = clock.finished;
  for (int member = 0; member < kCoresInBlock; ++member) {
    if ((member == kCubeCore) == (among_vector_cores || core->is_cube())) continue;
    auto& from = block_cores[member]->inbox[id];
    const bool is_in_use = core->is_cube() ? from[0].size() + from[1].size() : from[kCubeCore].size();
    if (is_in_use) fault("flag: cross-core flag %d is still set in another mode", id);
    std::list<Signal>& signals = from[core->member];
    if (signals.size() == kMostSignals) fault("flag: cross-core flag %d is set over 15 times", id);
    signals.push_back(signal);
  }
}

void await_cores(Call call, int id) {
  Calling calling(call);
  check_flag(id);
  Strand& strand = strands[core->member];
  strand.awaited = id;
  if (!has_arrived(*core, id)) swapcontext(&strand.context, &scheduler);
  for (std::list<Signal>& signals : core->inbox[id]) {
    if (signals.empty()) continue;
    for (int member = 0; member < kCoresInBlock; ++member) {
      for (int pipe = 0; pipe < kAllPipes; ++pipe) {
        uint64_t& known = core->finished[member][pipe];
        known = std::max(known, signals.front().finished[member][pipe]);
      }
    }
    core->pipes.stall_until(signals.front().cycle);
    signals.pop_front();
  }
}

}  // namespace sim::ascend
