"""Parameters that are slices of one small tensor cost what separate inputs would."""

import pytest

from tests.support.fusions import check
from tests.support.reports import explained

# The result, the shape of each parameter, and the sizes.
_CASES = {
    "filter": ("x * a + pad(x, [1, -1]) * b", "M, 1", {"M": 300, "N": 301}),
    "elements": ("x * a + b", "M, 1", {"M": 30, "N": 1027}),
    "rows": ("layer_norm(x, a, b, 1e-5)", "N", {"M": 140, "N": 1027}),
    "scan": ("cumsum(x * a, -1) + b", "M, 1", {"M": 140, "N": 1027}),
    "columns": ("sum(x * a + b, [0])", "N", {"M": 30000, "N": 3}),
    "transpose": ("permute(x * a + b, [1, 0]), max(x * a)", "1", {"M": 512, "N": 256}),
}


def _texts(result, shape):
    apart = f"fusion f(x: f32[M, N], a: f32[{shape}], b: f32[{shape}]) {{ return {result} }}"
    packed = (
        f"fusion f(x: f32[M, N], p: f32[2, {shape}]) {{\na = p[0]\nb = p[1]\nreturn {result} }}"
    )
    return apart, packed


@pytest.mark.parametrize("target", ["cuda", "ascendc"])
@pytest.mark.parametrize("name", _CASES)
def test_they_get_the_same_variants(name, target):
    result, shape, sizes = _CASES[name]
    apart, packed = (
        [segment.variant for segment in explained(text, target, **sizes).segments]
        for text in _texts(result, shape)
    )
    assert packed == apart


@pytest.mark.parametrize("device", ["cuda-sim", "ascend-sim"])
@pytest.mark.parametrize("name", _CASES)
def test_values(name, device):
    result, shape, sizes = _CASES[name]
    check(_texts(result, shape)[1], device, **sizes)
