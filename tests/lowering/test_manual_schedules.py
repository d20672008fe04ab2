"""The schedules that a tutorial would teach, and those that must be refused."""

import numpy as np
import pytest

import fuser
from fuser import ArgumentError, ScheduleError
from tests.support.fusions import aligned, check, random_inputs
from tests.support.kernel_ir import fusion_of

MATRIX = "x: f32[M, N]"
COPY, ROW_SUM = "y = set(x); return y", "y = sum(x, dims=[1]); return y"
TRANSPOSE = "y = permute(x, [1, 0]); return y"


def bound(*kinds, tensor="y"):
    return "; ".join(f"{tensor}.axis({at}).parallelize({kind})" for at, kind in enumerate(kinds))


VECTOR_COPY = f"""
    c = x.cache_after(); y.merge(0, 1); y.split(0, 4); y.split(0, 32); y.split(0, 2)
    transform_like(y); {bound("grid_x", "unroll", "block_x", "vectorize")}
    parallelize_like(y); inline_most()
"""
TILED_TRANSPOSE = f"""
    tile = x.cache_after(); tile.set_memory_type(shared)
    y.split(1, 32); y.split(0, 32); y.reorder({{1: 2}}); transform_like(y); tile.reorder({{2: 3}})
    y.split(2, 8); {bound("grid_x", "grid_y", "serial", "block_y", "block_x")}
    tile.split(2, 8); {bound("grid_x", "grid_y", "serial", "block_y", "block_x", tensor="tile")}
"""

# The body, its schedule, and the launches that it takes.
SCHEDULES = {
    "copy, a row a block": (COPY, bound("grid_x", "block_x"), 1),
    "copy, flat": (COPY, f"y.merge(0, 1); y.split(0, 64); {bound('grid_x', 'block_x')}", 1),
    "copy, vectorised": (COPY, VECTOR_COPY, 1),
    "block reduction": (ROW_SUM, bound("grid_x", "block_x"), 1),
    "grid reduction": (ROW_SUM, f"y.split(1, 16); {bound('grid_y', 'grid_x')}", 2),
    "grid reduction of one element a block": (ROW_SUM, bound("grid_y", "grid_x"), 1),
    "block and grid reduction": (
        ROW_SUM,
        f"y.split(1, 32); {bound('grid_y', 'grid_x', 'block_x')}",
        2,
    ),
    "rfactor": (
        ROW_SUM,
        f"y.split(1, 64); y.rfactor([1]); {bound('grid_x', 'block_x')}; parallelize_like(y)",
        1,
    ),
    "argmax through a tree": (
        "y = argmax(x, 1); return y",
        f"y.split(1, 12); {bound('grid_x', 'serial', 'block_y')}",
        1,
    ),
    "outer splits of a kept axis": (
        "y = max(x, dims=[0]); return y",
        "y.split(1, 3, false); y.split(2, 8); y.split(1, 2); y.axis(3).parallelize(block_x)",
        1,
    ),
    "transpose": (TRANSPOSE, TILED_TRANSPOSE, 1),
    "shared memory inside a vector": (
        "e = exp(x); y = -e; return y",
        """e.set_memory_type(shared); y.split(1, 4); transform_like(y)
        y.axis(2).parallelize(vectorize); parallelize_like(y); inline_most()""",
        1,
    ),
}


@pytest.mark.parametrize("body, schedule, launches", SCHEDULES.values(), ids=SCHEDULES)
def test_a_schedule_gives_the_reference_answer(cuda_device, body, schedule, launches):
    fusion = fusion_of(MATRIX, body, schedule)
    executable = fuser.compile(fusion, cuda_device)
    for rows, length in [(0, 5), (1, 1), (37, 45), (5, 96)]:
        executable.validate(inputs := random_inputs(fusion, M=rows, N=length))
    assert executable.profile(*inputs).launches == launches


def test_a_vectorised_schedule_also_takes_ragged_and_misaligned_arrays(cuda_device):
    executable = fuser.compile(fusion_of(MATRIX, COPY, VECTOR_COPY), cuda_device)
    for length, offset, variant in [(8, 0, "aligned"), (7, 0, "dense"), (8, 1, "any")]:
        x = aligned(np.arange(3 * length, dtype=np.float32).reshape(3, length), offset)
        np.testing.assert_array_equal(executable(x)[0], x)
        assert executable.profile(x).kernels == [f"probe_{variant}"]


def test_a_tile_in_shared_memory_makes_a_transpose_coalesce():
    def sector_use(schedule):
        fusion = fusion_of(MATRIX, TRANSPOSE, schedule)
        inputs = random_inputs(fusion, M=64, N=96)
        return fuser.compile(fusion, "cuda-sim").profile(*inputs).sector_use

    assert sector_use(bound("grid_x", "block_x")) < 0.25
    assert sector_use(TILED_TRANSPOSE) == 1


CACHED = "c = x.cache_after(); "
ILLEGAL = {
    "unroll needs a constant extent; split": bound("serial", "unroll"),
    "vectorize needs a constant extent; split": bound("serial", "vectorize"),
    "vectorize takes at most 64 elements": f"y.split(0, 128); {bound('grid_x', 'vectorize')}",
    "must be innermost; reorder": f"y.split(0, 4); {bound('serial', 'vectorize')}",
    r"takes 1 vectorize loop\(s\); merge": "y.split(1, 2); y.split(1, 2); "
    + bound("serial", "serial", "vectorize", "vectorize"),
    "block_x is 2048 and its limit is 1024": f"y.split(0, 2048); {bound('serial', 'block_x')}",
    "block_z is 128 and its limit is 64": f"y.split(0, 128); {bound('serial', 'block_z')}",
    "grid_y is 70000 and its limit is 65535": f"y.split(0, 70000); {bound('serial', 'grid_y')}",
    "a block has 4096 threads and the limit is 1024": "y.split(1, 64); y.split(0, 64); "
    + bound("serial", "block_y", "serial", "block_x"),
    r"cannot be in local memory: y reads it across block_x; .*set_memory_type\(shared\)": CACHED
    + f"c.set_memory_type(local); {bound('block_x', tensor='c')}",
    r"cannot be in shared memory: y reads it across grid_x; .*set_memory_type\(global_\)": CACHED
    + f"c.set_memory_type(shared); {bound('grid_x', tensor='c')}",
}


@pytest.mark.parametrize("reason, schedule", ILLEGAL.items(), ids=range(len(ILLEGAL)))
def test_an_illegal_schedule_is_refused_when_it_is_lowered(reason, schedule):
    fusion = fusion_of(MATRIX, COPY, schedule)
    with pytest.raises(ScheduleError, match=reason):
        fuser.lower(fusion)


@pytest.mark.parametrize(
    "schedule, too_long, reason",
    [
        (bound("grid_x", "block_x"), 1025, "block_x is 1025 and its limit is 1024; split"),
        (bound("grid_x", "grid_y"), 65536, "grid_y is 65536 and its limit is 65535; split"),
        (CACHED + "c.set_memory_type(shared)", 60000, "needs 240000 bytes of shared memory"),
    ],
)
def test_sizes_that_a_schedule_cannot_take_are_refused_at_the_call(
    cuda_device, schedule, too_long, reason
):
    executable = fuser.compile(fusion_of(MATRIX, COPY, schedule), cuda_device)
    with pytest.raises(ArgumentError, match=reason):
        executable(np.zeros((1, too_long), np.float32))
    assert executable.compilations == 0


@pytest.mark.parametrize("length", [1, 3, 6])
def test_lanes_of_a_partial_result_that_lie_past_a_tail_keep_the_identity(simulator, length):
    text = f"""fusion f(x: f32[{length}, N]) {{
      y = min(x, [0])
      return y
      schedule {{
        y.reorder({{0: 1}}); y.split(1, 8); y.axis(2).parallelize(vectorize)
        partial = y.rfactor([1]); inline_most()
      }}
    }}"""
    fusion = fuser.parse(text)
    fuser.compile(fusion, simulator).validate([np.ones((length, 2), np.float32)])


@pytest.mark.parametrize("device", ["cuda-sim", "ascend-sim"])
@pytest.mark.parametrize("length", [5, 1003])
def test_a_written_out_loop_that_leaves_a_rest_stores_each_element_once(device, length):
    schedule = f"y.split(0, 4); {bound('grid_x', 'unswitch')}"
    text = f"fusion f(x: f32[{length}]) {{ y = x * 2; return y; schedule {{ {schedule} }} }}"
    check(text, device)
