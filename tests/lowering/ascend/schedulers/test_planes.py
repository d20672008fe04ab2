import re

import pytest

from tests.support.fusions import check, compiled, example, random_inputs
from tests.support.reports import explained


@pytest.mark.parametrize(
    ("name", "sizes", "variant"),
    [
        ("rope", {"B": 1, "H": 2, "S": 1601, "D": 128}, "stacked"),
        ("rope", {"B": 2, "H": 1, "S": 2801, "D": 74}, "stacked"),
        ("rope", {"B": 2, "H": 3, "S": 131, "D": 74}, "planes"),
        ("rope", {"B": 2, "H": 3, "S": 5, "D": 74}, "rows_across"),
        ("rope", {"B": 0, "H": 3, "S": 1601, "D": 128}, None),
        ("transpose_add", {"M": 701, "N": 333}, "planes"),
        ("image_prep", {"B": 2, "H": 91, "W": 1133}, "planes"),
    ],
)
def test_uneven_planes(name, sizes, variant):
    executable, inputs = compiled(name, "ascend-sim"), random_inputs(example(name), **sizes)
    executable.validate(inputs)
    assert list(executable.profile(*inputs).kernels) == [f"{name}_{variant}"] * bool(variant)


def test_pieces_that_share_an_input_read_it_once():
    inputs = random_inputs(example("rope"), B=1, H=2, S=1601, D=128)
    profile = compiled("rope", "ascend-sim").profile(*inputs)
    assert profile.bytes_moved == profile.bytes_floor


_TWO_ROTATIONS = """
fusion f(q: bf16[T, H, 128], k: bf16[T, G, 128], cos: f32[T, 1, 64], sin: f32[T, 1, 64]) {
  a, b = split(q, 64, -1)
  c, d = split(k, 64, -1)
  update(k, cast(cat([c * cos - d * sin, d * cos + c * sin], -1), bf16))
  return cast(cat([a * cos - b * sin, b * cos + a * sin], -1), bf16)
}"""


def test_two_stacks_of_planes_have_tiles_of_their_own_in_one_launch():
    assert check(_TWO_ROTATIONS, "ascend-sim", T=50, H=32, G=8).launches == 1
    report = explained(_TWO_ROTATIONS, "ascendc", T=8192, H=32, G=8)
    assert report.estimate.seconds < 1.2 * report.estimate.limit_seconds


@pytest.mark.parametrize(
    ("name", "change", "sizes"),
    [
        ("rope_interleaved", {"128": "64", "64": "32"}, {"H": 64, "P": 32768}),
        ("norm_group_quant", {"N": "1024"}, {}),
    ],
    ids=["rows as narrow as any tile", "eight groups"],
)
def test_small_constant_axes_make_no_small_copies(name, change, sizes):
    text = re.sub(r"\w+", lambda word: change.get(word[0], word[0]), str(example(name)))
    report = explained(text, "ascendc", T=8192, **sizes)
    assert report.estimate.seconds < 2.2 * report.estimate.limit_seconds


def test_scales_for_blocks_need_no_word_on_how_the_sizes_divide():
    text = """fusion f(q: i8[T, N], s: f32[A, B]) {
      return cast(reshape(reshape(q, [A, 128, B, 128]) * s[:, none, :, none], [T, N]), bf16)
    }"""
    check(text, "ascend-sim", T=128, N=768, A=2, B=3)
    report = explained(text, "ascendc", T=8192, N=7168, A=64, B=56)
    assert report.estimate.seconds < 1.2 * report.estimate.limit_seconds
