import pytest

import fuser
from tests.support.fusions import check, random_inputs

CASES = {
    "copy": ("x: f32[M, N]", "permute(x, [1, 0])"),
    "batched": ("x: bf16[B, M, N], b: f32[M]", "relu(permute(x, [0, 2, 1]) + b)"),
    "sliced": ("x: i8[M, B, N]", "slice(permute(x, [2, 1, 0]), [8, 0, 0], [N, B, M])"),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("rows, columns, variant", [(144, 80, "turn"), (35, 67, "turn_strided")])
def test_transposes(name, rows, columns, variant, device):
    text = "fusion f({}) {{ return {} }}".format(*CASES[name])
    fusion, sizes = fuser.parse(text), {"B": 2, "M": rows, "N": columns}
    (kernel,) = fuser.lower(fusion, inputs=random_inputs(fusion, **sizes)).kernels
    assert kernel.name == f"f_{variant}"
    check(text, device, **sizes)


@pytest.mark.parametrize(("dtype", "use"), [("i8", 0.45), ("bf16", 0.6), ("f32", 0.75)])
def test_odd_sizes_move_in_runs_and_meet_on_no_bank(dtype, use):
    """A warp's run starts anywhere, and so touches one more sector than it fills."""
    text = f"fusion f(x: {dtype}[M, N]) {{ y = -x; return y, permute(y, [1, 0]) }}"
    profile = check(text, "cuda-sim", M=197, N=333)
    assert profile.kernels == ["f_turn_strided"] and profile.sector_use > use
    assert not profile.counters[0].bank_conflicts


def test_a_matrix_plus_its_own_transpose(device):
    check("fusion f(x: bf16[N, N]) { return x + permute(x, [1, 0]) }", device, N=80)


def test_a_permutation_that_keeps_the_contiguous_axis_is_pointwise():
    fusion = fuser.parse("fusion f(x: f32[B, M, N]) { return permute(x, [1, 0, 2]) }")
    assert [segment.scheduler for segment in fuser.lower(fusion).segments] == ["pointwise"]
