import itertools
from unittest import mock

import numpy as np
import pytest

import fuser
from fuser import TensorView
from fuser.ir import reference
from fuser.ir.reference import evaluate
from fuser.lowering.rewrite import normalise, writes
from fuser.lowering.rewrite.arithmetic import POWERS
from fuser.lowering.rewrite.driver import rewrite
from fuser.lowering.rewrite.stacked_rows import stacked_rows
from fuser.lowering.rewrite.vector_products import vector_product
from tests.fuzz.programs import seeded
from tests.support.fusions import check, random_inputs
from tests.support.kernel_ir import fusion_of

XY = "x: f32[M, N], y: f32[M, N]"
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -3.4e38, 1.0, 1.00390625, -2.5]


def special_inputs(fusion):
    """Two tensors of 100 elements hold every pair of special values."""
    inputs = random_inputs(fusion, M=10, N=10)
    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)), np.float32)
    for at, (value, array) in enumerate(zip(fusion.inputs, inputs, strict=True)):
        if isinstance(value, TensorView) and value.type.is_float:
            with np.errstate(over="ignore"):
                array[...] = np.resize(pairs[:, at % 2], array.shape)
    return inputs


def evaluate_factored(fusion, result, inputs):
    """The inputs of `result` have factored shapes, from which the sizes cannot be read back."""
    arrays, sizes = reference._bind(fusion, inputs)
    factored = {
        value: array.reshape(reference.shape_of(value, sizes))
        for value, array in zip(result.inputs, arrays.values(), strict=True)
    }
    with mock.patch.object(reference, "_bind", return_value=(factored, sizes)):
        return evaluate(result, inputs)


def simplified(fusion, inputs):
    """Checks that no bit changes but a NaN's, and that the outputs are still proper."""
    result, _ = fusion.clone()
    normalise(result)
    factored = evaluate_factored(fusion, result, inputs)
    for old, new in zip(evaluate(fusion, inputs), factored, strict=True):
        old, new, is_number = old.ravel(), new.ravel(), old.ravel() == old.ravel()
        assert old.dtype == new.dtype and np.array_equal(new == new, is_number)
        assert old[is_number].tobytes() == new[is_number].tobytes()
    assert len({*result.inputs, *result.outputs}) == len(fusion.inputs) + len(fusion.outputs)
    return result


def body(fusion):
    return "; ".join(line.strip() for line in str(fusion).splitlines()[1:-1])


def rewritten(parameters, text):
    fusion = fusion_of(parameters, text.replace("; ", "\n"))
    return body(simplified(fusion, special_inputs(fusion)))


def full(value):
    return f"full([M, N], {value}, f32)"


REWRITES = [
    # Common subexpressions and dead code
    (XY, "a = exp(x); b = exp(x); return a + b", "a = exp(x); return a + a"),
    (XY, "b = x * 2; return x * 2 + b", "b = x * 2.0; return b + b"),
    (XY, "s = sum(x, dims=[1]); return s * sum(x, dims=[1])", "s = sum(x, dims=[1]); return s * s"),
    (XY, "unused = exp(y); return -x", "return -x"),
    (XY, "return set(set(x) + y)", "return x + y"),
    # Constants
    (XY, f"return x * ({full(2)} + {full(3)})", "return x * 5.0"),
    (XY, f"return x + reciprocal(-{full(0)})", "return x + -inf"),
    (XY, f"return cast({full(1.00390625)}, bf16)", "return full([M, N], 1.0, bf16)"),
    (XY, f"return permute({full(2)}, [1, 0])", "return full([N, M], 2.0, f32)"),
    (XY, "return (x * 1 - 0) / 1 + (-0.0 + 1 * y)", "return x + y"),
    ("i: i32[N]", "return -(0 + i * 1)", "return -i"),
    (XY, f"return exp(where({full(1)} > 0, x, y))", "return exp(x)"),
    (XY, "return exp(where(x > y, y, y))", "return exp(y)"),
    (XY, "return exp(-(-x))", "return exp(x)"),
    (
        "h: bf16[M, N]",
        "return permute(cast(cast(h, f32), bf16), [1, 0])",
        "return permute(h, dims=[1, 0])",
    ),
    # Empty tensors and single elements
    ("e: f32[M, 0]", "return sum(exp(e), dims=[1])", "return full([M], 0.0, f32)"),
    ("e: f32[M, 0]", "return max(e, dims=[1])", "return full([M], -inf, f32)"),
    ("e: f32[M, 0]", "return softmax(e, 0)", "return full([M, 0], 0.0, f32)"),
    ("e: f32[M, 0]", "return pad(e, [1, 2], 7)", "return full([M, 3], 7.0, f32)"),
    ("c: f32[M, 1]", "return sum(c, dims=[1])", "return squeeze(c, dims=[1]) + 0.0"),
    ("c: f32[M, 1]", "return exp(max(c, dims=[1], keepdim=true))", "return exp(c)"),
    ("c: f32[M, 1]", "return prod(c, dims=[1])", "return squeeze(c, dims=[1])"),
    # Views
    (XY, "return exp(permute(permute(x, [1, 0]), [1, 0]))", "return exp(x)"),
    (XY, "return exp(squeeze(broadcast(x, [false, true, false]), [1]))", "return exp(x)"),
    (XY, "return exp(reshape(reshape(x, [-1]), [M, N]))", "return exp(x)"),
    (XY, "return reshape(reshape(x, [N, M]), [-1])", "return set(x)"),
    (XY, "return reshape(x, [M, 1, N])", "return broadcast(x, [false, true, false])"),
    (XY, "return exp(pad(x, [0, 0], 1))", "return exp(x)"),
    (XY, "return pad(pad(x, [1, 2], 5), [3, 0, 1, 1], 5)", "return pad(x, [4, 2, 1, 1], 5.0)"),
    ("v: f32[100]", "return exp(slice(pad(v, [2, 3]), [2], [102]))", "return exp(v)"),
    (
        "v: f32[100]",
        "return slice(slice(v, [4], [100], [2]), [1], [48], [3])",
        "return slice(v, [6], [100], strides=[6])",
    ),
    # Factored axes
    (XY, "return reshape(permute(x, [1, 0]), [-1])", "return permute(x, dims=[1, 0])"),
    ("x: f32[10, N]", "return reshape(sum(x, dims=[1]), [2, -1])", "return sum(x, dims=[2])"),
    (
        "x: f32[10, 10]",
        "return sum(exp(reshape(sum(x, dims=[1]), [2, 5])), dims=[0])",
        "return sum(exp(sum(x, dims=[2])), dims=[0])",
    ),
    (
        "x: f32[10, 10], w: f32[5]",
        "y = reshape(sum(x, dims=[1]), [2, 5]) * w; return y",
        "y = sum(x, dims=[2]) * w; return y",
    ),
]


@pytest.mark.parametrize("parameters, before, after", REWRITES)
def test_rewrite(parameters, before, after):
    assert rewritten(parameters, before) == after


KEPT = [
    (XY, "return x * 0"),
    (XY, "return x + 0"),
    (XY, "return x - -0.0"),
    (XY, "return 0 - x"),
    (XY, "return 1 / x"),
    (XY, "return x - x, x / x"),
    (XY, "return x * 0.0, x * -0.0"),
    (XY, "return cast(cast(x, bf16), f32)"),
    ("h: f16[M, N]", "return cast(cast(h, bf16), f16)"),
    ("i: i32[N]", "return cast(cast(i, f32), i32)"),
    (XY, "return sum(x, dims=[0]), sum(x, dims=[1])"),
    (XY, "return pad(pad(x, [1, 1], 0.0), [1, 1], -0.0)"),
    (XY, "return pad(pad(x, [-2, 0], 5), [2, 0], 5)"),
    ("v: f32[100]", "return slice(pad(v, [2, 3]), [1], [101])"),
    ("v: f32[100]", "return pad(slice(v, [1], [100]), [1, 0])"),
    ("c: f32[M, 1], x: f32[M, N]", f"return c * {full(2)}"),
]


@pytest.mark.parametrize("parameters, text", KEPT)
def test_what_only_looks_simpler_is_kept(parameters, text):
    assert rewritten(parameters, text) == body(fusion_of(parameters, text))


def test_outputs_that_turn_out_equal_are_still_separate_tensors(device):
    text = "return x * 1, exp(x), exp(x), permute(permute(y, [1, 0]), [1, 0]), argmax(c, 1)"
    fusion = fusion_of(f"{XY}, c: f32[M, 1]", text)
    result = simplified(fusion, special_inputs(fusion))
    assert body(result).count("exp(") == 1 and "argmax" not in body(result)
    fuser.compile(fusion, device).validate(random_inputs(fusion, M=5, N=7))


def test_a_sum_of_one_element_loses_the_sign_of_zero(device):
    fusion = fusion_of("c: f32[M, 1]", "return sum(c, dims=[1]), min(c, dims=[1])")
    total, least = fuser.compile(fusion, device)(np.full((3, 1), -0.0, np.float32))
    assert not np.signbit(total).any() and np.signbit(least).all()


def test_names_reach_the_kernel():
    text = "weights = exp(x) * 1\nresult = reshape(softmax(weights, 1), [-1])\nreturn result"
    kernel = fuser.lower(fusion_of(XY, text)).kernels[0]
    assert "weights" in str(kernel)
    assert [buffer.name for buffer in kernel.outputs] == ["result"]


def test_dropped_work_keeps_its_requirements():
    fusion = fusion_of("x: f32[M], y: f32[N]", "return where(full([M], true, bool), x, y)")
    with pytest.raises(fuser.ArgumentError, match="differ at axis"):
        fuser.lower(fusion, inputs=random_inputs(fusion, M=3, N=4))


def test_random_fusions_keep_every_bit(monkeypatch):
    # The reference cannot run writes in pieces, so such a `cat` is only moved.
    monkeypatch.setattr(writes, "stacked_rows", lambda fusion, _: stacked_rows(fusion, True) and {})
    for seed in range(500):
        fd, inputs = seeded(seed)
        rewrite(fd.fusion, [vector_product, *POWERS])  # the rules that may change a bit
        simplified(fd.fusion, inputs)


def group_norm(source):
    grouped = f"layer_norm(reshape({source}, [B, 4, -1]))"
    return f"reshape({grouped}, [B, 8, H, W]) * reshape(w, [8, 1, 1]) + reshape(b, [8, 1, 1])"


IMAGES = "x: bf16[B, 8, H, W], w: f32[8], b: f32[8]"
ONE_KERNEL = [
    ("x: f32[B, H, W]", "return -x, cast(sum(reshape(x, [B, -1]), [0], true), bf16)"),
    ("x: bf16[B, H, W]", "y = cast(-x, bf16)\nreturn y, sum(reshape(y, [-1, W]), [0], true)"),
    ("x: f32[B, H, W]", "y = exp(x)\nreturn y, max(abs(reshape(y, [B, H * W])), [0])"),
    ("x: f32[B, H, W]", "return reshape(softmax(reshape(x, [-1, W]), 1), [B, H, W])"),
    ("x: f32[B, H, W]", "return reshape(softmax(reshape(x, [B, -1]), 1), [B, H, W]) + x"),
    ("x: f32[B, H, W]", "y = softmax(x, 2)\nreturn y, reshape(y, [-1])"),
    ("x: f32[B, H, W]", "return reshape(permute(softmax(x, 2), [1, 0, 2]), [H, -1])"),
    ("x: f32[B, 1, W]", "return softmax(x - mean(x, dims=[1], keepdim=true), 2)"),
    (IMAGES, f"return cast(silu({group_norm('x')}), bf16)"),
    (IMAGES, f"h = silu({group_norm('x')})\nreturn x + {group_norm('h')}"),
]


@pytest.mark.parametrize("parameters, text", ONE_KERNEL)
def test_views_and_idle_reductions_beside_a_normalisation_cause_no_cut(parameters, text, device):
    profile = check(f"fusion f({parameters}) {{\n{text}\n}}", device, B=6, H=5, W=24)
    assert profile.launches == 1
    assert profile.bytes_moved is None or profile.bytes_moved <= 1.4 * profile.bytes_floor


def test_a_reduction_stays_after_a_reshape_that_mixes_its_axes_with_the_kept_ones():
    for shape in ("[N, M]", "[M * N // 2, 2]"):
        assert "sum(reshape(" in rewritten(XY, f"return -x, sum(reshape(x, {shape}), dims=[1])")


@pytest.mark.parametrize("device", ["cuda-sim", "ascend-sim"])
def test_a_square_costs_the_same_however_it_is_written(device):
    def traffic(square):
        text = f"d = x - mean(x, dims=[1], keepdim=true)\nreturn sum({square}, dims=[1])"
        fusion = fusion_of("x: f32[M, N]", text)
        executable, inputs = fuser.compile(fusion, device), random_inputs(fusion, M=2, N=70_000)
        profile = executable.profile(*inputs)
        return profile.kernels, profile.bytes_moved

    assert traffic("d ** 2") == traffic("d * d")
