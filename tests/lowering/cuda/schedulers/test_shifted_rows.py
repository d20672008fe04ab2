"""Rows that a view shifts against the outputs' vectors still move 16 bytes at a time."""

import pytest

import fuser
from tests.support.ascend_variants import variant_run
from tests.support.fusions import check
from tests.support.reports import explained

SHIFTS = [
    "x[:, 1:]",
    "x[:, 1:-7]",
    "pad(x, [3, 5])",
    "roll(x, 1, 1)",
    "x[:, 1:] - x[:, :-1]",
    "cat([x[:, :3], x * 2], 1)",
    "sum(x[:, :-7], [1])",
    "argmax(x[:, 3:], 1)",
    "softmax(x[:, 1:], 1)",
]


def shifted(value):
    return f"fusion f(x: bf16[M, N]) {{ return cast(({value}) * 2, bf16) }}"


@pytest.mark.parametrize("value", SHIFTS)
def test_shifted_rows_are_at_the_floor(value):
    report = explained(shifted(value), M=8192, N=4096)
    assert [segment.warnings for segment in report.segments] == [[]]
    assert report.cost.traffic <= 1.05 * report.cost.bytes_floor


@pytest.mark.parametrize("value", SHIFTS)
def test_shifted_rows_are_right(value):
    for columns in (1304, 1299):
        check(shifted(value), "cuda-sim", M=35, N=columns)


def test_short_shifted_rows_are_right():
    for columns in (72, 67, 9):
        check(shifted("roll(x, 3, 1) - x"), "cuda-sim", M=35, N=columns)


def test_a_row_is_not_held_for_a_small_part_of_it():
    report = explained(shifted("x[:, 1:1000]"), M=8192, N=4096)
    assert report.cost.traffic == report.cost.bytes_floor


FILTER = """fusion f(x: bf16[B, T, C], w: f32[3, C]) {
  return cast(x * w[0] + pad(x, [0, 0, 1, -1]) * w[1] + pad(x, [0, 0, 2, -2]) * w[2], bf16)
}"""


@pytest.mark.parametrize("target", ["cuda", "ascendc"])
@pytest.mark.parametrize("depth", [4096, 4099])
def test_a_filter_down_the_rows_loads_each_about_once(target, depth):
    report = explained(FILTER, target, B=8, T=depth, C=2048)
    assert [segment.warnings for segment in report.segments] == [[]]
    assert report.cost.traffic <= 1.07 * report.cost.bytes_floor


@pytest.mark.parametrize("depth", [16, 17, 32, 47])
def test_the_last_stretch_of_a_filter_overlaps_the_one_before(depth):
    assert check(FILTER, "cuda-sim", B=2, T=depth, C=24).kernels == ["f_sliding"]
    assert variant_run(fuser.parse(FILTER), cores=2, B=3, T=depth, C=8200) == "sliding"


@pytest.mark.parametrize("depth", [32, 33])
def test_a_filter_that_adds_in_place_repeats_no_row(depth):
    text = """fusion f(x: f32[T, C], y: f32[T, C]) { update(y, y + x - pad(x, [0, 0, 1, -1])) }"""
    assert (check(text, "cuda-sim", T=depth, C=24).kernels == ["f_sliding"]) == (depth == 32)
