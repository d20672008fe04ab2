"""A large operand that a few rows share is read once."""

import numpy as np
import pytest

import fuser
from fuser.lowering.schedule.rows import find_rows
from fuser.lowering.schedule.space import Space
from fuser.lowering.targets import describe
from tests.support.fusions import example, random_inputs
from tests.support.kernel_ir import fusion_of
from tests.support.reports import explained

_HEADS_FIRST = fusion_of("x: bf16[B, H, T, 64], w: f32[T, 64]", "return cast(x * w, bf16)")


@pytest.mark.parametrize("heads", [1, 2, 7, 8, 11, 13, 32])
@pytest.mark.parametrize("name", ["head_norm_rope", "rope_interleaved"])
def test_a_rotary_table_adds_nothing_for_any_number_of_heads(name, heads):
    cost = explained(str(example(name)), "cuda", T=8192, H=heads, P=32768).cost
    assert cost.traffic <= 1.01 * cost.bytes_floor


@pytest.mark.parametrize(
    ("fusion", "sizes"),
    [
        (example("head_norm_rope"), {"T": 2115, "H": 3, "P": 50}),
        (example("rope_interleaved"), {"T": 1060, "H": 3, "P": 50}),
        (_HEADS_FIRST, {"B": 2, "H": 3, "T": 4230}),
    ],
    ids=["rows", "elements", "outer axes"],
)
def test_values(fusion, sizes):
    executable, inputs = fuser.compile(fusion, "cuda-sim"), random_inputs(fusion, **sizes)
    for at, value in enumerate(fusion.inputs):
        if value.name == "pos":
            inputs[at] = np.arange(sizes["T"]) % 99 - 50
    executable.validate(inputs)
    assert executable.profile(*inputs).kernels == [f"{fusion.name}_sharing"]


def test_keys_and_values_that_share_an_operand_have_their_heads_in_common():
    inputs = "k: bf16[T, 8, 128], v: bf16[T, 8, 128], s: f32[T, 1, 1]"
    fusion = fusion_of(inputs, "return max(abs(k * s), [2]), max(abs(v * s), [2])")
    rows = find_rows(Space(fusion, describe("cuda")))
    assert len(rows.kept) == 2 and not rows.small


@pytest.mark.parametrize(("heads", "variant"), [(3, "warp"), (9, "block")])
@pytest.mark.parametrize("end", ["cast(y, bf16)", "max(y, [2])"], ids=["whole rows", "groups"])
def test_the_heads_of_one_row_read_their_table_once(end, heads, variant):
    text = f"""fusion f(x: bf16[T, H, 256], table: f32[P, 256], at: i64[T]) {{
      y = x * rsqrt(mean(x * x, [1, 2], true)) * table[at, none]
      return {end}
    }}"""
    fusion = fuser.parse(text)
    inputs = [*random_inputs(fusion, T=133, H=heads, P=140)[:2], np.arange(133)]
    executable = fuser.compile(fusion, "cuda-sim")
    executable.validate(inputs)
    profile = executable.profile(*inputs)
    assert profile.kernels == [f"f_{variant}_with_table"]
    assert profile.traffic == profile.bytes_floor
