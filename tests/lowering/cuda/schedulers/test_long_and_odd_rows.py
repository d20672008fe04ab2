"""Rows that a cluster holds, and rows that do not start on a vector."""

import numpy as np
import pytest

import fuser
from fuser import ScheduleError
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.traverse import walk
from tests.support.fusions import aligned, compiled, example, random_inputs
from tests.support.kernel_ir import fusion_of
from tests.support.op_checks import wide_accesses


def profile_of(name, rows, length, dtype="bf16"):
    executable = compiled(name, "cuda-sim", dtype)
    inputs = random_inputs(example(name, dtype), M=rows, N=length)
    executable.validate(inputs)
    return executable.profile(*inputs)


@pytest.mark.parametrize(
    ("name", "length", "variant"),
    [
        ("softmax", 16416, "pair"),
        ("softmax", 16416, "few_long_rows"),
        ("softmax", 131072, "cluster"),
        ("softmax", 262144, "cluster_shared"),
        ("softmax", 50257, "cluster_peeled"),
        ("softmax", 4099, "block_peeled"),
        ("softmax", 597, "block_peeled"),
        ("layer_norm", 32768, "pair"),
        ("add_rms_norm", 20001, "cluster_peeled"),
        ("cross_entropy", 50257, "stream_peeled"),
        ("bias_gelu", 4099, "peeled"),
    ],
)
def test_a_row_is_read_once(name, length, variant):
    profile = profile_of(name, 40 if variant == "pair" else 9 if length < 50000 else 3, length)
    assert profile.kernels == [f"{name}_{variant}"]
    assert profile.bytes_moved <= 1.05 * profile.bytes_floor


@pytest.mark.parametrize("length", [*range(1017, 1026), 65, 16377, 16383])
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_every_head_and_tail(dtype, length):
    assert profile_of("layer_norm", 9, length, dtype).launches == 1


@pytest.mark.parametrize("length", [4099, 50257])
def test_odd_rows_keep_wide_accesses(length):
    inputs = random_inputs(example("softmax"), M=2, N=length)
    assert all(16 in wide_accesses(example("softmax"), inputs, [name]) for name in "xy")


@pytest.mark.parametrize(
    ("body", "variant"),
    [
        ("argmax(x, 1)", "split_peeled_0"),
        ("cumsum(x, 1) - x", "block_peeled"),
        ("cummax(x[:, 3:], 1)", "block_strided"),
    ],
)
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_odd_rows_that_are_split_or_scanned(body, variant, dtype):
    fusion = fusion_of(f"x: {dtype}[M, N]", f"return {body}")
    executable, inputs = fuser.compile(fusion, "cuda-sim"), random_inputs(fusion, M=9, N=20001)
    executable.validate(inputs)
    assert executable.profile(*inputs).kernels[0].endswith(variant)


def test_a_chip_without_clusters_uses_shared_memory():
    inputs = random_inputs(example("softmax"), M=2, N=32768)
    (kernel,) = fuser.lower(example("softmax"), arch="sm_80", inputs=inputs).kernels
    assert kernel.name == "softmax_shared"


def test_a_cluster_keeps_the_first_of_equal_maxima_and_masked_rows():
    x = aligned(np.zeros((3, 40000), np.float32))
    x[0, [39000, 17000]], x[1, :30000], x[2] = 1, -np.inf, -np.inf
    executable = fuser.compile(fusion_of("x: f32[M, N]", "return softmax(x, 1), argmax(x, 1)"))
    executable.validate([x])
    assert "cluster" in executable.profile(x).kernels[0]
    assert executable(x)[1].tolist() == [17000, 30000, 0]


@pytest.mark.parametrize(
    "schedule",
    [
        "y.split(1, 4).axis(2).parallelize(cluster)",
        "y.split(1, 3).axis(2).parallelize(cluster)\ny.axis(0).parallelize(grid_x)",
        "y.split(1, 2).axis(2).parallelize(cluster)\ny.split(0, 5).axis(1).parallelize(block_x)",
        "y.split(1, 8).split(1, 5).axis(3).parallelize(cluster)\ny.axis(2).parallelize(block_y)\n"
        "y.split(0, 4).reorder({1: -1}).axis(-1).parallelize(vectorize)",
        "y.split(1, 2).axis(2).parallelize(cluster)\ny.split(1, 3).axis(2).parallelize(grid_y)",
        "y.split(0, 4).axis(1).parallelize(cluster)",
        "y.peel(1, 0, 4).axis(2).parallelize(vectorize)",
        "y.peel(1, 0, 8).split(0, 2).axis(1).parallelize(block_y)\ny.rfactor([2])",
        "y.peel(1, 0, 3).reorder({0: 2})",
    ],
)
def test_manual_schedules(schedule):
    fusion = fusion_of("x: f32[M, N]", "y = sum(x * x, dims=[1])\nreturn y", schedule)
    fusion = fuser.parse(str(fusion))
    for rows, length in ((7, 45), (1, 1), (2, 0), (9, 32)):
        fuser.compile(fusion, "cuda-sim").validate(random_inputs(fusion, M=rows, N=length))


@pytest.mark.parametrize(
    ("body", "schedule", "arch", "message"),
    [
        ("sum(x, dims=[1])", "y.axis(1).parallelize(cluster)", "sm_90", "constant extent"),
        ("sum(x, dims=[1])", "y.split(1, 9).axis(2).parallelize(cluster)", "sm_90", "limit is 8"),
        ("sum(x, dims=[1])", "y.split(1, 2).axis(2).parallelize(cluster)", "sm_80", "no cluster"),
        ("sum(x, dims=[1])", "y.peel(0, 1, 4)", "sm_90", "kept axis as the row"),
        ("cumsum(x, 1)", "y.merge(0)", "sm_90", "is merged"),
    ],
)
def test_illegal_schedules(body, schedule, arch, message):
    with pytest.raises(ScheduleError, match=message):
        fuser.lower(fusion_of("x: f32[M, N]", f"y = {body}\nreturn y", schedule), arch=arch)


@pytest.mark.parametrize("variant", ["block", "pair", "cluster"])
def test_one_guard_covers_all_the_vectors_of_a_thread(variant):
    kernels = fuser.lower(example("softmax"), "cuda").kernels
    (kernel,) = (each for each in kernels if each.name == f"softmax_{variant}")
    guards = (each for each in walk(kernel.body) if isinstance(each, kir.If))
    bounds = {str(compare.right) for guard in guards for compare in guard.condition}
    assert "N_div_8_div_4" in bounds and "N" not in bounds
