"""Parameters or results that are packed along a short axis cost what separate tensors would."""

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


def test_odd_rows_with_stacked_statistics_are_read_with_whole_vectors():
    text = "fusion f(x: bf16[M, N]) { return stack([min(x, [1]), max(x, [1])], -1) }"
    assert check(text, "cuda-sim", M=140, N=2051).kernels == ["f_block_peeled"]


@pytest.mark.parametrize(("target", "device"), [("cuda", "cuda-sim"), ("ascendc", "ascend-sim")])
@pytest.mark.parametrize(
    ("weights", "result"),
    [("3, N", "sum(x[:, none] * w, [2])"), ("M, 3", "sum(x[:, none] * w[..., none], [0])")],
    ids=["rows", "columns"],
)
def test_a_few_weighted_sums_share_one_read(weights, result, target, device):
    text = f"fusion f(x: bf16[M, N], w: f32[{weights}]) {{ return {result} }}"
    report = explained(text, target, M=16384, N=4096)
    assert report.cost.traffic <= 1.05 * report.cost.bytes_floor
    assert [segment.warnings for segment in report.segments] == [[]]
    check(text, device, M=200, N=520)
