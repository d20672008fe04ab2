"""Reductions beside transposes."""

import pytest

from tests.support.fusions import check
from tests.support.reports import explained

_QUANTISED = "q = cast(round(x / {}), i8)\nreturn q, permute(q, [0, 2, 1]), {}"
_PROGRAMS = {
    "a norm, written across": "return permute(cast(layer_norm(x), bf16), [0, 2, 1])",
    "a softmax, read across": "return cast(softmax(permute(x, [0, 2, 1]), 2), bf16)",
    "a total": _QUANTISED.format(0.1, "max(abs(x))"),
    "a position": _QUANTISED.format(0.1, "argmax(x, 2)"),
    "column sums": _QUANTISED.format(0.1, "sum(x, [0, 1])"),
    "a scale for all": "s = max(abs(x)) / 127\n" + _QUANTISED.format("s", "s"),
    "a scale for each row": "s = max(abs(x), [2], true) / 127\n" + _QUANTISED.format("s", "s"),
}


def program(name, dtype="bf16"):
    return f"fusion f(x: {dtype}[B, M, N]) {{ {_PROGRAMS[name]} }}"


@pytest.mark.parametrize("name", _PROGRAMS)
def test_values(name, simulator):
    profile = check(program(name), simulator, B=3, M=264, N=136)
    if simulator == "cuda-sim":
        assert "crossed" in profile.kernels[0]


@pytest.mark.parametrize("name", _PROGRAMS)
def test_long_rows_of_f32(name):
    check(program(name, "f32"), "cuda-sim", B=1, M=20, N=2052)


@pytest.mark.parametrize("target", ["cuda", "ascendc"])
@pytest.mark.parametrize("name", ["a total", "column sums"])
def test_a_cast_with_its_transpose_is_at_the_floor(name, target):
    report = explained(program(name), target, B=2, M=2048, N=14336)
    (segment,) = report.segments
    assert len(segment.launches) <= 2 and not segment.warnings
    assert report.cost.traffic < 1.02 * report.cost.bytes_floor
