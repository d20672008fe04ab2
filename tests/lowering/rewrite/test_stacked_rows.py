"""A `cat` across the rows of reductions is written piece by piece."""

import pytest

from tests.support.fusions import check
from tests.support.reports import explained

_INPUTS = "q: bf16[T, H, 64], k: bf16[T, G, 64], w: f32[T, 1, 64]"
_JOINED = "cat([rms_norm(q), softmax(k, 2)], 1)"


@pytest.mark.parametrize(
    "body",
    [
        f"return cast({_JOINED}, bf16)",
        f"return reshape({_JOINED} * w + positions([T, H + G, 64], 1), [T, (H + G) * 64])",
        "return permute(cat([w, cumsum(q, 2), k * w], 1), [1, 0, 2])",
    ],
)
def test_each_input_is_read_once_in_one_launch(body, simulator):
    profile = check(f"fusion f({_INPUTS}) {{ {body} }}", simulator, T=9, H=28, G=12)
    assert profile.launches == 1
    assert profile.traffic < 1.05 * profile.bytes_floor


@pytest.mark.parametrize(
    ("body", "heads"),
    [
        (f"return {_JOINED}", 0),
        (f"y = {_JOINED}\nreturn y, y * 2", 3),
        (f"y = {_JOINED}\nreturn y + cat([k, q], 1) * y", 3),
        (f"return sum({_JOINED}, [1])", 3),
    ],
    ids=["an empty piece", "another reader", "another cat", "no output"],
)
def test_values(body, heads):
    check(f"fusion f({_INPUTS}) {{ {body} }}", "cuda-sim", T=5, H=heads, G=2)


@pytest.mark.parametrize(
    "body",
    [
        "return cat([q * w, -k], 1)",
        "return cat([q[..., :32], q[..., 32::2] * w[..., :16], -q[..., 33::2]], 2)",
    ],
    ids=["along heads", "strided pieces"],
)
def test_no_tile_computes_every_piece(body):
    text = f"fusion f({_INPUTS}) {{ {body} }}"
    assert check(text, "ascend-sim", T=9, H=28, G=12).launches == 1
    report = explained(text, "ascendc", T=8192, H=64, G=16)
    assert report.estimate.seconds < 2 * report.estimate.limit_seconds
