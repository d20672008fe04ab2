"""Sums down the columns, beside whole rows."""

import pytest

from tests.support.devices import small_cuda
from tests.support.fusions import check

SCALED = """
fusion scaled(x: bf16[M, N], w: bf16[N], g: bf16[M, N]) {{
  return cast(g * w, bf16), cast({total}, bf16)
}}"""


@pytest.mark.parametrize("total", ["sum(g * x, 0)", "sum(g * x, 0) * w"])
def test_a_weight_for_each_column_costs_no_launch_and_no_second_read(total):
    with small_cuda(cores=4):
        profile = check(SCALED.format(total=total), "cuda-sim", M=2048, N=256)
    assert profile.launches == 2
    assert profile.traffic < 1.05 * profile.bytes_floor


@pytest.mark.parametrize(("width", "variant"), [(72, "shared"), (49, "shared_strided")])
def test_columns_too_deep_for_registers_are_still_read_once(width, variant):
    text = "fusion f(x: bf16[B, C, W]) { return cast(softmax(x, 1), bf16) }"
    with small_cuda(cores=4):
        profile = check(text, "cuda-sim", B=3, C=1100, W=width)
    assert profile.kernels == [f"f_{variant}"]
    assert profile.traffic == profile.bytes_floor


def test_a_wide_matrix_of_odd_width_is_read_in_vectors():
    profile = check("fusion f(x: bf16[M, N]) { return max(x, 0) }", "cuda-sim", M=643, N=515)
    assert profile.kernels[0] == "f_split_folded_0"


HALVES = """
fusion halves(x: bf16[M, S, 128], w: f32[S, 64]) {
  a, b = split(x, 64, -1)
  return cast(cat([a * w, b * w], -1), bf16), sum(a * b, 0)
}"""


def test_an_output_may_join_halves_that_the_sums_take_apart(simulator):
    profile = check(HALVES, simulator, M=256, S=24)
    assert profile.launches <= 2
    assert profile.bytes_moved == profile.bytes_floor


@pytest.mark.parametrize(("width", "suffix"), [(40, ""), (37, "_strided")])
@pytest.mark.parametrize("scan", ["cumsum", "cummax"])
def test_the_threads_of_a_block_share_the_scan_of_a_deep_column(scan, width, suffix):
    text = f"fusion f(x: f32[B, M, N]) {{ return {scan}(x, 1) - x }}"
    profile = check(text, "cuda-sim", B=2, M=301, N=width)
    assert profile.kernels == [f"f_deep_columns{suffix}"]
