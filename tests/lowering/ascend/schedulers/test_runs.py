"""Rows that are many runs: groups, channels with a weight each, and gaps in memory."""

import pytest

from fuser.cli.inputs import make_inputs
from tests.support.ascend_variants import assert_cost, variant_run
from tests.support.fusions import check, example
from tests.support.kernel_ir import fusion_of

BATCH_NORM = fusion_of(
    "x: f16[B, C, L], w: f32[C, 1]",
    "v, mu = var_mean(x, dims=[0, 2], correction=0, keepdim=true)\n"
    "return (x - mu) * rsqrt(v + 1e-5) * w",
)
GROUP_NORM_BACKWARD = fusion_of(
    "x: f16[B, G, C, L], dy: f16[B, G, C, L], w: f16[G, C, 1]",
    "v, mu = var_mean(x, dims=[2, 3], correction=0, keepdim=true)\n"
    "r = rsqrt(v + 1e-5); n = (x - mu) * r; d = dy * w\n"
    "dx = (d - mean(d, [2, 3], true) - n * mean(d * n, [2, 3], true)) * r\n"
    "return cast(dx, f16), sum(dy * n, [0, 3])",
)
BLOCK_SCALES = fusion_of(
    "x: bf16[M, 128, N, 128]",
    "s = max(abs(x), dims=[1, 3], keepdim=true); return cast(x / s, bf16), s",
)
GROUPS_THEN_ROW = fusion_of(
    "x: f16[T, G, D]", "y = x * rsqrt(mean(x * x, [2], true)); return y / sum(abs(y), [1, 2], true)"
)
WITH_TRANSPOSE = fusion_of(
    "x: bf16[M, N]", "y = cast(softmax(x, 1), bf16); return y, permute(y, [1, 0])"
)
HEADS = fusion_of(
    "q: bf16[T, H, D], w: u8[H, D], gain: f32[H, 1], angle: f16[T, 1, D], scale: i8[T, 1, 1]",
    "y = softmax(q, 2) * w * gain * angle * scale; return y, max(y, [2])",
)


@pytest.mark.parametrize(
    ("fusion", "sizes", "variant"),
    [
        (example("group_norm_nchw"), {"B": 2, "C": 96, "H": 3, "W": 5}, "held_band"),
        (example("group_norm_nchw"), {"B": 1, "C": 608, "H": 14, "W": 14}, "wide_stacks"),
        (example("group_norm_nchw"), {"B": 1, "C": 288, "H": 63, "W": 67}, "pair_runs"),
        (BATCH_NORM, {"B": 150, "C": 3, "L": 785}, "stream_stacks"),
        (BATCH_NORM, {"B": 41, "C": 2, "L": 785}, "split_stacks"),
        (BATCH_NORM, {"B": 5, "C": 2, "L": 9001}, "split_runs"),
        (GROUP_NORM_BACKWARD, {"B": 2, "G": 3, "C": 11, "L": 49}, "held_stacks"),
        (example("norm_group_quant"), {"T": 20, "N": 640}, "rows"),
        (example("norm_group_quant"), {"T": 4, "N": 14464}, "wide_stacks"),
        (GROUPS_THEN_ROW, {"T": 3, "G": 401, "D": 90}, "held_stacks"),
        (WITH_TRANSPOSE, {"M": 201, "N": 70}, "held_band"),
        (HEADS, {"T": 101, "H": 3, "D": 70}, "rows_across"),
    ],
)
def test_values(fusion, sizes, variant):
    assert variant_run(fusion, cores=3, **sizes) == variant


def test_the_heads_of_a_token_share_its_gathered_angles():
    inputs = make_inputs(fusion := example("head_norm_rope"), ["T=50", "H=7", "P=9"])
    assert variant_run(fusion, inputs) == "rows_across"


@pytest.mark.parametrize(
    ("fusion", "sizes", "launches", "traffic"),
    [
        (example("group_norm_nchw"), {"B": 64, "C": 512, "H": 14, "W": 14}, 1, 1),
        (example("group_norm_nchw"), {"B": 1, "C": 128, "H": 512, "W": 512}, 2, 1.5),
        (GROUP_NORM_BACKWARD, {"B": 32, "G": 32, "C": 8, "L": 784}, 2, 1),
        (BATCH_NORM, {"B": 256, "C": 256, "L": 784}, 1, 4 / 3),
        (BLOCK_SCALES, {"M": 64, "N": 56}, 1, 1),
        (GROUPS_THEN_ROW, {"T": 1024, "G": 401, "D": 90}, 1, 1),
        (example("norm_group_quant"), {"T": 4096, "N": 18432}, 1, 1),
        (example("head_norm_rope"), {"T": 8192, "H": 8, "P": 32768}, 1, 1),
    ],
)
def test_cost(fusion, sizes, launches, traffic):
    assert_cost(fusion, launches, traffic, **sizes)


def test_the_runs_of_a_row_load_what_they_share_once():
    text = """fusion f(x: f16[T, H, 256], w: f32[T, 1, 128]) {
      y = stack([x[..., ::2] * w, x[..., 1::2] * w], -1)
      return cast(y / max(abs(y), [1, 2, 3], true), f16)
    }"""
    profile = check(text, "ascend-sim", T=100, H=4)
    assert profile.kernels == ["f_held_band"] and profile.traffic == profile.bytes_floor


def test_held_runs_do_not_load_what_they_share_in_each_pass():
    text = """fusion f(x: f16[T, H, 256], w: f32[T, 1, 256]) {
      y = x * w
      return cast(y * rsqrt(mean(y * y, [1, 2], true) + 1e-5), f16)
    }"""
    profile = check(text, "ascend-sim", T=100, H=4)
    assert profile.kernels == ["f_held_band"] and profile.traffic == profile.bytes_floor
