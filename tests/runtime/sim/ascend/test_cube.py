"""The rules of cube cores and mixed blocks: a kernel that keeps each, and with `bad` breaks it."""

import ctypes
import re

import numpy as np
import pytest

from fuser.errors import KernelFaultError, ToolchainError
from fuser.runtime.launch import Access
from tests.support.ascend_kernels import load
from tests.support.cuda_kernels import region

HEAD = """
#include "acl/acl.h"
#include "catlass/gemm/block/block_mmad.hpp"
#include "fuser_launch.h"
using namespace AscendC;
using namespace Catlass;
using layout::ColumnMajor;
using layout::RowMajor;

template <class T, class C = T, class L1 = GemmShape<32, 32, 64>, class L0 = GemmShape<32, 32, 32>,
          class OfC = RowMajor>
using Mmad = Gemm::Block::BlockMmad<Gemm::MmadAtlasA2Pingpong<true>, L1, L0,
    Gemm::GemmType<T, RowMajor>, Gemm::GemmType<T, ColumnMajor>, Gemm::GemmType<C, OfC>>;

static void times(GlobalTensor<float> c, GlobalTensor<float> a, uint32_t m = 8, uint32_t k = 8,
                  int64_t stride = 8, int64_t c_stride = 8) {
  Arch::Resource<Arch::AtlasA2> resource;
  Mmad<float> block(resource);
  block(a, RowMajor(m, k, stride), a, ColumnMajor(k, 8, 8), c, RowMajor(m, 8, c_stride), {m, 8, k});
}

// Copies the half of a product that is this vector core's. The loads end before `flag` is set.
static void pass_on(GlobalTensor<float> to, GlobalTensor<float> from, int flag = -1,
                    int early = 0) {
  TPipe pipe;
  TBuf<> buffer;
  pipe.InitBuffer(buffer, 128);
  if (early) CrossCoreSetFlag<2, PIPE_MTE2>(flag);
  DataCopy(buffer.Get<float>(), from[GetBlockIdx() % 2 * 32], 32);
  if (flag >= 0 && !early) CrossCoreSetFlag<2, PIPE_MTE2>(flag);
  PipeBarrier<PIPE_ALL>();
  DataCopy(to[GetBlockIdx() % 2 * 32], buffer.Get<float>(), 32);
}
static void full(int id = 0) { CrossCoreSetFlag<2, PIPE_FIX>(id); }
static void await(int id = 0) { CrossCoreWaitFlag(id); }
static void arrive() { CrossCoreSetFlag<1, PIPE_MTE3>(0); }
static GlobalTensor<float> others(GlobalTensor<float> w) { return w[GetBlockIdx() ? -32 : 32]; }
"""
KERNEL = """
extern "C" __global__ {task} void kernel_{at}(uint64_t sync, GM_ADDR p0, GM_ADDR p1, GM_ADDR p2,
                                              int bad) {{
  GlobalTensor<float> x{{(float*)p0}}, y{{(float*)p1}}, w{{(float*)p2}};
  {body}
}}
extern "C" int launch_{at}(int blocks, uint8_t* p0, uint8_t* p1, uint8_t* p2, int bad) {{
  void* sync;
  aclrtGetHardwareSyncAddr(&sync);
  FUSER_LAUNCH(kernel_{at}, blocks, nullptr, uint64_t(sync), p0, p1, p2, bad);
  return aclrtGetLastError(ACL_RT_THREAD_LEVEL);
}}
"""


def on_cube(body):
    return "__cube__", body


def mixed(cube="times(w, x); full();", vectors="await(); pass_on(y, w);", first=None):
    first = first or "SetSyncBaseAddr(sync);"
    return "__mix__(1, 2)", f"{first} if ASCEND_IS_AIC {{ {cube} }} else {{ {vectors} }}"


# x is an input, y may be changed and w is scratch, each of 8 x 8 floats.
RULES = {
    "sums read before the flag": (
        mixed(vectors="if (!bad) await(); pass_on(y, w); if (bad) await();"),
        r"core 0, .*race: reads .* of 'w'.* which cube core 0 may still be writing",
    ),
    "flag set before the sums": (
        mixed("if (bad) full(); times(w, x); if (!bad) full();"),
        "race: reads .* may still be writing",
    ),
    "flag after the loads, not the store": (
        mixed("times(w, x); bad ? CrossCoreSetFlag<2, PIPE_MTE2>(0) : full();"),
        "race: reads .* may still be writing",
    ),
    "slot filled before it is free": (
        mixed(
            "times(w, x); full(); if (!bad) await(1); times(w, x); if (bad) await(1);",
            "await(); pass_on(y, w, 1);",
        ),
        "race: reads .* may still be writing",
    ),
    "slot freed before it is read": (
        mixed("times(w, x); full(); await(1); times(w, x);", "await(); pass_on(y, w, 1, bad);"),
        "cube core 0, BlockMmad .*race: writes .* which core 0 may still be reading",
    ),
    "sums read by the scalar unit": (
        mixed(vectors="await(); (bad ? w : x).GetValue(0);"),
        "hazard: .* scalar cache",
    ),
    "both vector cores write one place": (
        mixed(vectors="await(); pass_on(y[bad && GetBlockIdx() ? -32 : 0], w);"),
        "core 1, .*race: writes .* which core 0 may still be writing",
    ),
    "no sync address": (mixed(first="if (!bad) SetSyncBaseAddr(sync);"), "sync address: call"),
    "no sync address on the vector cores": (
        mixed(first="if (!bad || ASCEND_IS_AIC) SetSyncBaseAddr(sync);"),
        ": core 0, CrossCoreWaitFlag .*sync address: call",
    ),
    "wrong sync address": (mixed(first="SetSyncBaseAddr(bad ? 0 : sync);"), "did not come from"),
    "never set": (mixed("times(w, x); if (!bad) full();"), "flag 0 is not set by the cube core"),
    "set by one vector core": (
        mixed("await(3);", "if (!bad || GetBlockIdx()) CrossCoreSetFlag<2, PIPE_MTE3>(3);"),
        "flag 3 is not set by both vector cores, so the wait hangs",
    ),
    "a pair that meets before its stores": (
        mixed(
            "",
            "if (bad) arrive(); pass_on(w, x); if (!bad) arrive(); await(); pass_on(y, others(w));",
        ),
        "race: reads .* may still be writing",
    ),
    "one of a pair does not arrive": (
        mixed("", "if (!bad || !GetBlockIdx()) { arrive(); await(); }"),
        "flag 0 is not set by both vector cores",
    ),
    "a cube core in a pair": (
        mixed("if (bad) CrossCoreSetFlag<1, PIPE_MTE2>(0);", ""),
        "mode 1 is for vector",
    ),
    "one flag in two modes": (
        mixed("full(!bad);", "arrive(); await(); await(!bad);"),
        "flag 0 is still set in another mode",
    ),
    "never waited for": (mixed("full(5);", "if (!bad) await(5);"), "flag 5, .* is left set"),
    "set too often": (
        mixed(*(f"for (int i = 0; i < 15 + bad; ++i) {call}();" for call in ("full", "await"))),
        "over 15 times",
    ),
    "flag id": (mixed("full(15 + bad);", "await(15);"), "range: flagId is 16"),
    "pipe of the other core": (mixed("", "if (bad) full();"), "task: this core lacks that pipe"),
    "flag in a cube kernel": (on_cube("SetSyncBaseAddr(sync); if (bad) full();"), "need a __mix__"),
    "product on a vector core": (("__vector__", "if (bad) times(w, x);"), "task: .* has no cube"),
    "tile on a cube core": (on_cube("if (bad) pass_on(y, x);"), "task: .* no Unified Buffer"),
    "a second TPipe": (on_cube("if (bad) { TPipe pipe; times(w, x); }"), "one TPipe at a time"),
    "operand out of bounds": (on_cube("times(w, x, 8, 8, 8 + bad);"), "out-of-bounds read.*'x'"),
    "workspace out of bounds": (on_cube("times(w[bad], x);"), "out-of-bounds write.*'w'"),
    "input written": (on_cube("times(bad ? x : w, y);"), "'x'"),
    "unwritten operand": (on_cube("times(y, bad ? w : x);"), "poison: .* reaches the cube"),
    "no terms": (on_cube("times(w, x, 8, !bad);"), "range: k is 0"),
    "no rows": (on_cube("times(w, x, !bad);"), "range: m is 0"),
    "more than a tile": (on_cube("times(w, x, bad ? 33 : 8);"), "range: m is 33, outside 1 to 32"),
    "operand stride": (on_cube("times(w, x, 8, 8, !bad);"), "range: the stride of A is 0"),
    "result stride": (on_cube("times(w, x, 8, 8, 8, 8 - bad);"), "overlap: the rows of C"),
    "HF32 left on": (on_cube("SetHF32Mode(true); SetHF32Mode(bad);"), "mode: HF32 is left on"),
}
HF32 = on_cube("SetHF32Mode(bad); times(y, x); SetHF32Mode(false);")
KERNELS = [mixed(), HF32, *(kernel for kernel, _ in RULES.values())]
X = np.random.default_rng(0).standard_normal((8, 8), np.float32)
EXACT = X.astype(np.float64) @ X.T


@pytest.fixture(scope="module")
def run():
    kernels = (
        KERNEL.format(at=at, task=task, body=body) for at, (task, body) in enumerate(KERNELS)
    )
    library = load({"kernels.asc": HEAD + "".join(kernels)})

    def run(kernel, bad=False, blocks=1):
        arrays = X, np.zeros_like(X), np.zeros_like(X)
        regions = list(map(region, "xyw", arrays, (Access.INPUT, Access.IN_PLACE, Access.SCRATCH)))
        arguments = [blocks, *(ctypes.c_void_p(each.address) for each in regions), bad]
        (launch,) = library.call(f"launch_{KERNELS.index(kernel)}", arguments, regions).launches
        return arrays[1], launch

    return run


@pytest.mark.parametrize("rule", RULES)
def test_rule(run, rule):
    kernel, message = RULES[rule]
    run(kernel)
    with pytest.raises(KernelFaultError, match=message):
        run(kernel, bad=True)


def test_two_blocks_share_no_workspace(run):
    with pytest.raises(KernelFaultError, match=r"cube core 1, .*race: .* which cube core 0 writes"):
        run(mixed(), blocks=2)


def test_a_mixed_block_is_counted(run):
    y, launch = run(mixed())
    np.testing.assert_allclose(y, EXACT, atol=1e-5)
    assert (launch.task, launch.blocks, launch.cores_used) == ("mixed", 1, 3)
    moved = [(each.bytes_read, each.bytes_written) for each in launch.traffic]
    assert moved == [(512, 0), (0, 256), (256, 256)]
    # One step of true f32; then the vector cores wait for the cube's load, store and flag.
    assert launch.cube_cycles == 2
    assert launch.cycles > 300 + launch.busy_cycles["MTE2"] + launch.busy_cycles["MTE3"]


def test_hf32_rounds_the_operands(run):
    (true, launch), (rounded, _) = run(HF32), run(HF32, True)
    assert launch.task == "cube"
    assert np.abs(true - EXACT).max() < 1e-5 < 1e-4 < np.abs(rounded - EXACT).max() < 2e-2


def test_what_catlass_refuses_fails_to_compile():
    def shapes(m, n, k1, k0, m0=None):
        return f"half, half, GemmShape<{m}, {n}, {k1}>, GemmShape<{m0 or m}, {n}, {k0}>"

    right = ["half, float", "int8_t, int32_t", "bfloat16_t", shapes(128, 256, 256, 64)]
    wrong = [
        *("uint8_t, int32_t", "int32_t", "int8_t, float", "half, int32_t"),
        *(shapes(128, 256, 512, 64), shapes(128, 256, 256, 128), shapes(256, 256, 64, 64)),
        *(shapes(128, 256, 256, 64, 64), shapes(24, 32, 32, 32), shapes(32, 32, 32, 64)),
        shapes(32, 32, 32, 32) + ", ColumnMajor",
    ]
    lines = [f"static_assert(sizeof(Mmad<{each}>));" for each in right + wrong]
    with pytest.raises(ToolchainError) as caught:
        load({"types.h": HEAD, "types.asc": "\n".join(['#include "types.h"', *lines])})
    blamed = {int(n) - 2 for n in re.findall(r"types\.asc:(\d+):\d+: +required", str(caught.value))}
    assert blamed == set(range(len(right), len(lines)))
