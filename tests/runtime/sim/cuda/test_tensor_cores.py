"""The model of cp.async, ldmatrix and mma, and the count of bank conflicts."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

from fuser.errors import KernelFaultError
from fuser.runtime.launch import Access
from fuser.runtime.sim.cuda import load_kernel
from tests.support.cuda_kernels import Probe, aligned, kernel_source, launch_of, region

T = np.arange(64)
START = "using namespace fuser; float* s = shared<float>(0);"
COPY = f"{START} if (t < 16) copy_async(s + 4 * t, x + 4 * t);"
FILL = f"{START} s[t] = x[t]; __syncthreads(); alignas(16) float r[4] = {{}};"
PENDING = "before the wait for the asynchronous copy"
RULES = {
    "no wait": (
        COPY + "commit_copies(); if (!bad) wait_for_copies<0>(); __syncthreads(); y[t] = s[t];",
        PENDING,
    ),
    "no commit": (
        COPY + "if (!bad) commit_copies(); wait_for_copies<0>(); __syncthreads(); y[t] = s[t];",
        PENDING,
    ),
    "a wait that leaves the group pending": (
        COPY + "commit_copies(); if (!bad) commit_copies(); wait_for_copies<1>();"
        "__syncthreads(); y[t] = s[t];",
        PENDING,
    ),
    "no barrier after the wait": (
        COPY + "commit_copies(); __syncthreads(); wait_for_copies<0>();"
        "if (!bad) __syncthreads(); y[t] = s[t];",
        f"race|{PENDING}",
    ),
    "a copy over what is still read": (
        FILL + "y[t] = s[t]; if (!bad) __syncthreads(); if (t == 63) copy_async(s, x);",
        "shared-memory race",
    ),
    "a misaligned source": (
        FILL + "y[t] = x[t]; if (t == 0) copy_async(s, x + bad);",
        "misaligned",
    ),
    "a source past the end": (
        FILL + "y[t] = x[t]; if (t == 0) copy_async(s, x + 64, bad);",
        "out-of-bounds read of 16 bytes",
    ),
    "a misaligned row": (
        FILL + "load_matrices(r, s + t % 8 * 4 + bad); y[t] = x[t];",
        "misaligned",
    ),
    "a row in global memory": (
        FILL + "load_matrices(r, bad ? x : s); y[t] = x[t];",
        "takes dynamic shared memory",
    ),
    "an mma that a lane skips": (
        FILL + "if (t != 5 || !bad) mma(r, r, r); y[t] = x[t];",
        "divergent mma",
    ),
    "an operand that is not TF32": (
        FILL + "r[0] = bad ? 1 + 0x1p-11f : 1 + 0x1p-10f; mma(r, r, r); y[t] = x[t];",
        "not rounded to TF32",
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_rule(rule):
    body, message = RULES[rule]
    probe = Probe(body)
    np.testing.assert_array_equal(probe.run(), T)
    with pytest.raises(KernelFaultError, match=message):
        probe.run(bad=1)


def test_a_copy_from_outside_gives_zeros():
    body = "if (t < 16) copy_async(s + 4 * t, x + 8 * t, t < 8); commit_copies();"
    probe = Probe(f"{START} {body} wait_for_copies<0>(); __syncthreads(); y[t] = s[t];")
    np.testing.assert_array_equal(probe.run(), np.where(T < 32, T // 4 * 8 + T % 4, 0))


def run_warp(parameters, body, *inputs, result):
    kernel = load_kernel(kernel_source(parameters, f"const int t = threadIdx.x; {body}"))
    inputs, result = [aligned(x, x.dtype) for x in inputs], aligned(result, result.dtype)
    regions = [region("x", x, Access.INPUT) for x in inputs]
    launch = launch_of(*regions, region("y", result, Access.OUTPUT), block=32, shared_bytes=4096)
    kernel.launch(launch := dataclasses.replace(launch, counters=[]), 0)
    return result, launch.counters[0].bank_conflicts


GROUP, THREAD = np.arange(32)[:, None] >> 2, np.arange(32)[:, None] % 4


@pytest.mark.parametrize(
    ("name", "dtype"), [("fuser::f16", np.float16), ("fuser::bf16", ml_dtypes.bfloat16)]
)
def test_mma_has_the_manuals_layout(name, dtype):
    random = np.random.default_rng(0)
    a, b = random.integers(-8, 8, (16, 16)), random.integers(-8, 8, (16, 8))
    i = np.arange(8)
    held_a = a[GROUP + 8 * np.isin(i, (2, 3, 6, 7)), THREAD * 2 + (i & 1) + 8 * (i >= 4)]
    i = np.arange(4)
    held_b = b[THREAD * 2 + (i & 1) + 8 * (i >= 2), GROUP]
    body = f"""alignas(16) {name} p[8], q[4]; alignas(16) float c[4] = {{1, 1, 1, 1}};
      fuser::load<8>(p, a + 8 * t); fuser::load<4>(q, b + 4 * t);
      fuser::mma(c, p, q); fuser::store<4>(y + 4 * t, c);"""
    parameters = f"const {name}* a, const {name}* b, float* y"
    held = held_a.astype(dtype), held_b.astype(dtype)
    sums, _ = run_warp(parameters, body, *held, result=np.zeros((32, 4), np.float32))
    np.testing.assert_array_equal(sums, (a @ b + 1)[GROUP + 8 * (i >= 2), THREAD * 2 + (i & 1)])


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("pitch", "conflicts"), [(8, 0), (64, 2 * 4 * 7)])
def test_ldmatrix_has_the_manuals_layout(turned, pitch, conflicts):
    matrices = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    body = f"""alignas(16) unsigned short r[8], *s = fuser::shared<unsigned short>(0) + t * {pitch};
      fuser::load<8>(r, x + 8 * t); fuser::store<8>(s, r); __syncthreads();
      fuser::load_matrices{"_turned" * turned}(r, s); fuser::store<8>(y + 8 * t, r);"""
    parameters, i = "const unsigned short* x, unsigned short* y", np.arange(8)
    held, counted = run_warp(parameters, body, matrices, result=np.zeros((32, 8), np.uint16))
    expected = matrices.transpose(0, 2, 1) if turned else matrices
    np.testing.assert_array_equal(held, expected[i // 2, GROUP, THREAD * 2 + i % 2])
    assert counted == conflicts


@pytest.mark.parametrize(("stride", "conflicts"), [(1, 0), (2, 1), (31, 0), (32, 31)])
def test_bank_conflicts_of_a_strided_store(stride, conflicts):
    body = f"""float* s = fuser::shared<float>(0); fuser::store(s + t * {stride}, 1.0f);
      __syncthreads(); y[t] = fuser::load(s);"""
    assert run_warp("float* y", body, result=np.zeros(32, np.float32))[1] == conflicts
