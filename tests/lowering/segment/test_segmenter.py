import cProfile
import logging
import pstats
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import fuser
from benchmarks import scaling
from fuser import DataType, FusionDefinition, ScheduleError
from fuser.ir.fusion.values import tensors_in
from fuser.lowering.schedule.scheduler import Scheduler
from fuser.lowering.schedule.summary import no_sweep, one_stack, rows_reduced
from fuser.lowering.schedule.variant import Declined
from fuser.runtime.arguments import accept
from fuser.runtime.dispatch import Dispatcher, bind
from tests.fuzz.programs import seeded
from tests.support.fusions import EXAMPLES, random_inputs
from tests.support.kernel_ir import fusion_of
from tests.support.schedulers import change_schedulers, unedited

X = "x: f32[M, N]"
BOTH_WAYS = ("inner_outer", "strip_tiles")


@pytest.fixture(autouse=True)
def plain_schedulers(monkeypatch):
    """Only for pointwise work and reductions over one set of axes, so that there are cuts."""

    def plain(schedulers):
        sure = (each.without_hope() for each in schedulers if each.name not in BOTH_WAYS)
        return [each for each in sure if each.declines in (no_sweep, one_stack, rows_reduced)]

    change_schedulers(monkeypatch, plain)


def launches(fusion, device, **sizes):
    """Checks the results against the reference first."""
    executable = fuser.compile(fusion, device, unedited)
    inputs = random_inputs(fusion, **{"M": 24, "N": 40, **sizes})
    executable.validate(inputs)
    return executable.profile(*inputs).launches


def segments(fusion):
    return fuser.lower(fusion).segments


def flows(fusion):
    def labels(values):
        return " ".join(sorted(value.label for value in tensors_in(values)))

    return [f"{labels(s.fusion.inputs)} -> {labels(s.fusion.outputs)}" for s in segments(fusion)]


def workspace_bytes(fusion, **sizes):
    program = fuser.lower(fusion)
    inputs = accept(program.signature, random_inputs(fusion, **sizes))
    values = bind(program.signature, inputs, program.hardware.resources)
    return Dispatcher(program).resolve(values).workspace_bytes


def repeated(parameters, step, count):
    """`step` makes the next `x` from the one before; `{n}` counts the steps."""
    lines = [f"x{n + 1} = {step.format(x=f'x{n}' if n else 'x', n=n)}" for n in range(count)]
    return fusion_of(parameters, "\n".join([*lines, f"return x{count}"]))


# Where the cuts are


def test_reductions_over_different_axes_are_grouped_by_their_axes(device):
    fusion = fusion_of(
        "x: bf16[M, N]",
        "a = sum(x, dims=[1])\nb = sum(x, dims=[0])\nc = max(x * 2, dims=[1])\n"
        "d = min(x * 3, dims=[0])\nreturn a, b, c, d",
    )
    assert flows(fusion) == ["x -> a c", "x -> b d"]
    assert [each.reason for each in segments(fusion)] == [
        "",
        "a[M] and b[N] reduce over different axes",
    ]
    assert launches(fusion, device) == 1


def test_a_softmax_of_a_transposed_softmax_passes_only_statistics(device):
    fusion = fusion_of(X, "return softmax(permute(softmax(x, 1), [1, 0]), 1)")
    first, second = segments(fusion)
    assert [len(tensors_in(each.fusion.inputs)) for each in (first, second)] == [1, 3]
    assert workspace_bytes(fusion, M=128, N=40) == 2 * 128 * 4
    assert launches(fusion, device) == launches(fusion, device, M=40) == 2


def test_the_cut_is_at_the_narrowest_type(device):
    text = "q = cast(softmax(x, 1) * 100, i8)\nz = sum(cast(q, f32) * 0.5, dims=[0])\nreturn z"
    assert flows(fusion_of(X, text)) == ["x -> q", "q -> z"]
    assert launches(fusion_of(X, text), device) == 2


def test_what_is_costly_is_stored_and_not_computed_again():
    text = (
        f"h = {'sigmoid(' * 12}x{')' * 12}\na = sum(h, dims=[1])\nb = sum(h, dims=[0])\nreturn a, b"
    )
    assert flows(fusion_of(X, text)) == ["x -> a h", "h -> b"]


def test_an_output_is_read_back_where_that_is_less_than_its_operands():
    text = "h = x + y\na = sum(h, dims=[1])\nb = sum(h, dims=[0])\nreturn h, a, b"
    assert flows(fusion_of(f"{X}, y: f32[M, N]", text)) == ["x y -> a h", "h -> b"]


def test_an_input_is_read_by_the_segment_that_needs_it():
    text = "a = sum(x, dims=[1], keepdim=true)\nb = sum(a * p * q * r, dims=[0])\nreturn b"
    fusion = fusion_of(f"{X}, p: f32[M, N], q: f32[M, N], r: f32[M, N]", text)
    assert workspace_bytes(fusion, M=128, N=40) == 128 * 4


def test_a_merge_never_closes_a_cycle(device):
    text = (
        "rows = x - max(x, dims=[1], keepdim=true)\ncolumns = rows - max(rows, dims=[0])\n"
        "return sum(rows * columns, dims=[1])"
    )
    assert [each.scheduler for each in segments(fusion_of(X, text))] == ["inner", "outer", "inner"]
    assert launches(fusion_of(X, text), device) == 3


@pytest.mark.parametrize(
    "text",
    [
        "return x - sum(x, dims=[1])",
        "s = sum(x, dims=[1], keepdim=true)\nreturn x - pad(s, [0, 0, 1, -1])",
        "y = softmax(x, 1)\nreturn y + permute(y, [1, 0])",
    ],
)
def test_a_row_that_needs_another_rows_result_waits_for_it(text, device):
    fusion = fusion_of("x: f32[N, N]", text)
    assert "of another row" in segments(fusion)[1].reason
    assert launches(fusion, device) == 2


def test_an_output_of_another_shape_has_a_segment_of_its_own(device):
    fusion = fusion_of(f"{X}, v: f32[K]", "y = sum(x, dims=[1], keepdim=true) * v\nreturn y")
    assert "y[M, K] has neither the axes" in segments(fusion)[1].reason
    assert launches(fusion, device, K=7) == 2


BATCH_NORM = """
variance, mu = var_mean(x, dims=[0, 2, 3], correction=0)
count = cast(B * H * W, f32)
scale = reshape(rsqrt(variance + 1e-5) * w, [1, C, 1, 1])
y = (x - reshape(mu, [1, C, 1, 1])) * scale + reshape(b, [1, C, 1, 1])
return cast(y, bf16), lerp(means, mu, 0.1), 0.9 * variances + 0.1 * variance * count / (count - 1)
"""


def test_batch_norm_updates_its_running_statistics_in_the_same_kernel(device):
    vectors = ", ".join(f"{name}: f32[C]" for name in ("w", "b", "means", "variances"))
    fusion = fusion_of(f"x: bf16[B, C, H, W], {vectors}", BATCH_NORM)
    assert launches(fusion, device, B=4, C=6, H=5, W=8) == 1


def test_stacked_norms_share_a_kernel_up_to_the_bound(device):
    def stack(count):
        return repeated(f"{X}, w: f32[N]", "{x} + layer_norm({x}, w)", count)

    assert launches(stack(3), device) == 1
    assert "reductions and scans" in segments(stack(9))[1].reason
    assert launches(stack(9), device) == 2


def test_a_value_has_the_same_bits_wherever_it_is_computed(device):
    text = "h = exp(x * s + x) / s * x\ntop = max(h, dims=[1])\nreturn max(h - top, dims=[0])"
    fusion = fusion_of("x: f32[N, N], s: f32", text)
    assert flows(fusion) == ["x -> top", "top x -> out0"]
    x, s = random_inputs(fusion, N=40, s=0.7)
    (gaps,) = fuser.compile(fusion, device, unedited)(x + x.T, s)  # each column is also a row
    assert not gaps.any()


# Bounds


def assert_bounded(fusion):
    found = segments(fusion)
    for each in found:
        assert len(each.fusion.expressions()) <= 384
        assert len(tensors_in([*each.fusion.inputs, *each.fusion.outputs])) <= 64
        assert each.scheduler != "general"
    return found


def test_a_long_chain_is_cut(device):
    fusion = repeated(X, "abs({x} - 0.25)", 400)
    found = assert_bounded(fusion)
    assert "more than 256 operations" in found[1].reason
    assert launches(fusion, device) == len(found) == 4


def test_a_wide_fan_in_is_cut(device):
    parameters = ", ".join([X, *(f"t{n}: f32[M, N]" for n in range(130))])
    fusion = repeated(parameters, "{x} + t{n}", 130)
    assert "more than 48 tensors" in assert_bounded(fusion)[1].reason
    assert launches(fusion, device) == 3


def test_many_unrelated_outputs_share_segments_unless_they_are_alike():
    parameters = ", ".join(f"t{n}: f32[N{n}]" for n in range(96))
    fusion = fusion_of(parameters, f"return {', '.join(f'exp(t{n})' for n in range(96))}")
    assert [each.original for each in assert_bounded(fusion)] == [0] * 96
    chains = (f"{'exp(' * (n // 4 + 1)}t{n}{')' * (n // 4 + 1)}" for n in range(40))
    assert len(assert_bounded(fusion_of(parameters, f"return {', '.join(chains)}"))) == 2


@pytest.mark.parametrize(
    "step, reason",
    [
        ("({x} + pad({x}, [1, -1])) * 0.5", "too many different indices"),
        ("-permute(reshape({x}, [M, N]), [1, 0])", "reshapes"),
    ],
)
def test_views_cannot_make_evaluation_blow_up(step, reason, device):
    fusion = repeated(X, step, 30)
    found = assert_bounded(fusion)
    assert reason in found[1].reason
    assert launches(fusion, device, M=5, N=7) == len(found) <= 10


@pytest.mark.parametrize("step", scaling.GRAPHS)
def test_the_work_of_cutting_grows_with_the_graph(step):
    def calls(operations):
        profile = cProfile.Profile()
        profile.runcall(lambda: fuser.lower(scaling.define(step, operations)))
        return pstats.Stats(profile).total_calls

    calls(400)  # imports
    assert calls(2000) <= 6 * calls(400)


def test_networkx_is_loaded_only_to_cut():
    code = "import fuser, sys; fuser.lower(fuser.parse(input())); print('networkx' in sys.modules)"
    for result, loaded in (("softmax(x, 1)", "False"), ("softmax(softmax(x, 1), 0)", "True")):
        text = f"fusion f({X}) {{ return {result} }}"
        run = subprocess.run(
            [sys.executable, "-c", code], input=text, capture_output=True, text=True
        )
        assert run.stdout.strip() == loaded, run.stderr


# Twins and the workspace


def layers(count):
    """Each is a segment: the rows of one are the columns of the next."""
    parameters = ", ".join(["x: f32[N, N]", *(f"w{n}: f32[N] strided" for n in range(count))])
    step = f"permute({'sigmoid(' * 9}rms_norm({{x}}, w{{n}}){')' * 9}, [1, 0])"
    return repeated(parameters, step, count)


def test_identical_segments_are_compiled_once(device):
    fusion = layers(9)
    executable, inputs = fuser.compile(fusion, device, unedited), random_inputs(fusion, N=32)
    executable.validate(inputs)
    kernels = executable.profile(*inputs).kernels
    assert len(kernels) == 9
    assert executable.compilations == len(set(kernels)) <= 3
    program = fuser.lower(fusion, inputs=inputs)
    assert len(program.kernels) == sum(name.endswith(".cu") for name in fuser.emit(program)) <= 3


def test_each_twin_takes_the_variant_that_its_own_arguments_allow(device):
    fusion = layers(9)
    inputs = random_inputs(fusion, N=32)
    inputs[5] = np.repeat(inputs[5], 2)[::2]
    executable = fuser.compile(fusion, device, unedited)
    executable.validate(inputs)
    assert sum("strided" in name for name in executable.profile(*inputs).kernels) == 1


def test_twins_may_have_different_sizes(device):
    text = "return sum(x, dims=[1]), sum(y, dims=[1]), sum(z * 2, dims=[1]), sum(u * 3, dims=[1])"
    fusion = fusion_of(f"{X}, y: f32[K, L], z: f32[P, Q], u: f32[R, S]", text)
    assert [each.original for each in segments(fusion)] == [0, 0, 2, 3]
    sizes = {"N": 40_000, "K": 3, "L": 50_000, "P": 2, "Q": 2, "R": 2, "S": 2}
    assert launches(fusion, device, M=2, **sizes) == 2


@pytest.mark.parametrize("count", [3, 12])
def test_a_chain_of_segments_needs_two_places(count):
    assert workspace_bytes(layers(count), N=64) <= (2 * 64 + 2) * 64 * 4  # with row statistics


def test_a_tensor_keeps_its_place_until_its_last_reader(device):
    deep = "sigmoid(" * 12 + "{}" + ")" * 12
    lines = [f"h0 = {deep.format('softmax(x, 1)')}"]
    lines += (f"h{n + 1} = {deep.format(f'softmax(h{n}, {n % 2})')}" for n in range(5))
    fusion = fusion_of(X, "\n".join([*lines, "return h5 + h0"]))
    assert workspace_bytes(fusion, M=64, N=64) == (3 * 64 + 2) * 64 * 4  # with two row statistics
    assert launches(fusion, device) == 6


def test_tensors_of_unrelated_sizes_share_a_place(device):
    step = f"pad({'sigmoid(' * 9}softmax({{x}}, {{n}} % 2){')' * 9}, [1, 1, 1, 1])"
    fusion = repeated(X, step, 6)
    assert workspace_bytes(fusion, M=64, N=64) < 2.5 * 76 * 76 * 4
    assert launches(fusion, device) == len(segments(fusion))


# When a scheduler fails


def declines(space):
    return Declined("it is closed today")


def breaks(copy):
    raise ScheduleError("it tripped")


def replace_schedulers(monkeypatch, change):
    change_schedulers(monkeypatch, lambda found: map(change, found))


def test_what_every_scheduler_declines_runs_on_the_general_one(device, monkeypatch, caplog):
    replace_schedulers(monkeypatch, lambda scheduler: Scheduler(declines, scheduler.declines))
    text = "s = sum(x, dims=[1])\nreturn s, x / reshape(s, [M, 1]), argmax(x, 0), max(x)"
    with caplog.at_level(logging.WARNING, "fuser"):
        assert launches(fusion_of(X, text), device, N=300) >= 2
    assert "with the general schedule" in caplog.text and "it is closed today" in caplog.text
    for seed in range(8):
        fd, inputs = seeded(seed)
        fuser.compile(fd.fusion, device, unedited).validate(inputs)


def test_a_segment_whose_last_variant_fails_runs_on_the_general_one(device, monkeypatch, caplog):
    def broken(scheduler):
        def variants(space):
            found = scheduler.variants(space)
            return (
                found if isinstance(found, Declined) else [replace(v, apply=breaks) for v in found]
            )

        return Scheduler(variants, scheduler.declines)

    replace_schedulers(monkeypatch, broken)
    fusion = fuser.parse((EXAMPLES / "layer_norm.fuse").read_text())
    with caplog.at_level(logging.WARNING, "fuser"):
        assert launches(fusion, device) == 3
    assert "with the general schedule: it tripped" in caplog.text


def test_axes_that_meet_only_in_a_later_segment_do_not_need_the_general_one(device):
    text = "a = sum(x, dims=[1], keepdim=true) + sum(y, dims=[1], keepdim=true)\n"
    fusion = fusion_of(f"{X}, y: f32[M, N]", text + "return sum(x * y * a, dims=[0])")
    assert launches(fusion, device) == len(assert_bounded(fusion)) <= 3


def test_a_long_chain_of_scalars_compiles(device):
    with FusionDefinition() as fd:
        x, scale = fd.define_tensor([-1]), fd.define_scalar(DataType.Float)
        for _ in range(1200):
            scale = abs(scale - 0.125)
        fd.add_output(x * scale)
    fuser.compile(fd.fusion, device, unedited).validate([np.ones(5, np.float32), 3.0])


def test_costly_work_waits_for_the_segment_that_needs_it():
    late = "sigmoid(" * 12 + "x" + ")" * 12
    text = f"y = {late}; s = sum(x, dims=[0], keepdim=true); return y * s / sum(s * s)"
    assert workspace_bytes(fusion_of(X, text), M=64, N=64) < 64 * 64 * 4
