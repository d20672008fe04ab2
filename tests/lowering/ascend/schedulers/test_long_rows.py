"""Rows of several tiles: held by one core or a pair, or streamed."""

import numpy as np
import pytest

import fuser
from fuser import ScheduleError
from tests.support.ascend_variants import assert_cost, variant_run
from tests.support.devices import small_ascend
from tests.support.fusions import aligned, example, random_inputs
from tests.support.kernel_ir import fusion_of

INF, NAN, LARGEST = np.inf, np.nan, np.finfo(np.float32).max


@pytest.fixture(autouse=True)
def two_cores():
    """With more cores than rows, a long row would be split among launches."""
    with small_ascend(cores=2):
        yield


def hard_rows(length):
    """Each row puts something odd in another tile, lane or core."""
    x = np.random.default_rng(0).standard_normal((17, length)).astype(np.float32)
    x[1], x[2, : length // 2 + 5], x[3, 1:] = -INF, -INF, -INF
    x[4, -1], x[5, 70], x[6, length // 2] = NAN, -NAN, INF
    x[7, [3, length - 70]] = INF, NAN
    x[8] = -np.abs(x[8]) - 1000
    x[9], x[10] = -LARGEST, np.linspace(-300, 300, length)
    x[11, [5, length - 5]] = LARGEST, -LARGEST
    x[12:15] = -np.abs(x[12:15])
    x[12, -3], x[13, [7, length - 9]], x[14, [7, length - 9]] = -0.0, (-0.0, 0.0), (0.0, -0.0)
    x[15], x[16, ::64] = -NAN, -NAN
    return aligned(x)


def kernels_on_hard_rows(body, length):
    executable = fuser.compile(fusion_of("x: f32[M, N]", body), "ascend-sim")
    executable.validate([x := hard_rows(length)])
    return [name.partition("_")[2] for name in executable.profile(x).kernels]


@pytest.mark.parametrize(
    ("name", "length", "variant", "reads"),
    [
        ("softmax", 20001, "wide", 1),
        ("softmax", 32768, "pair", 1),
        ("softmax", 50257, "pair", 1),
        ("softmax", 131072, "stream", 2),
        ("cross_entropy", 50257, "stream", 1),
        ("layer_norm", 16384, "wide", 1),
        ("layer_norm", 40000, "held", 1),
    ],
)
def test_how_often_a_row_is_read(name, length, variant, reads):
    executable = fuser.compile(example(name), "ascend-sim")
    inputs = random_inputs(example(name), M=3, N=length)
    executable.validate(inputs)
    (launch,) = executable.profile(*inputs).counters
    assert launch.kernel == f"{name}_{variant}"
    assert launch.traffic[0].bytes_read == pytest.approx(reads * inputs[0].nbytes, abs=16)
    assert launch.scalar_reads + launch.scalar_writes <= 2 * 3  # a label and its logit


@pytest.mark.parametrize(
    ("length", "variant"), [(15001, "wide"), (40001, "pair"), (70001, "stream")]
)
@pytest.mark.parametrize(
    "body",
    [
        "return softmax(x, 1)",
        "p = max(x, dims=[1], keepdim=true); e = exp(x - p)\n"
        "return e / sum(e, dims=[1], keepdim=true), p",
    ],
)
def test_special_values_in_a_softmax(body, length, variant):
    assert kernels_on_hard_rows(body, length) == [variant]


@pytest.mark.parametrize(
    "body",
    [
        "return log_softmax(x, 1)",
        "return max(x, dims=[1]), min(x, dims=[1]), max(abs(x), dims=[1])",
        "p = max(x, dims=[1], keepdim=true); return p, sum(exp(x - p), dims=[1])",
        "p = clamp(max(x, dims=[1], keepdim=true), -50, 50); return sum(exp(x - p), dims=[1])",
        "e = exp(min(x, dims=[1], keepdim=true) - x); return e / sum(e, dims=[1], keepdim=true)",
        "p = max(x, dims=[1], keepdim=true); return where(x < p, x, p * 2), p > 0, cast(p, i32)",
    ],
)
def test_special_values_in_other_totals(body):
    assert len(kernels_on_hard_rows(body, 40001)) == 1


@pytest.mark.parametrize("body", ["return softmax(x, 1)", "return var(x, [1])"])
def test_special_values_in_rows_that_the_cores_share(body):
    with small_ascend(cores=20):
        assert kernels_on_hard_rows(body, 40001) == ["split_0", "split_1"]


def test_a_peak_of_zero_keeps_its_sign():
    body = "p = max(x, dims=[1], keepdim=true); return p, sum(exp(x - p), dims=[1])"
    peaks, _ = fuser.compile(fusion_of("x: f32[M, N]", body), "ascend-sim")(hard_rows(40001))
    assert not peaks[12:15].any() and np.signbit(peaks[12:15, 0]).tolist() == [True, False, False]


def test_the_sum_of_no_exponentials_is_zero():
    body = "p = max(x, dims=[1], keepdim=true); return sum(exp(x - p), dims=[1])"
    executable = fuser.compile(fusion_of("x: f32[M, N]", body), "ascend-sim")
    assert executable(np.zeros((3, 0), np.float32))[0].tolist() == [0, 0, 0]


def test_a_held_row_that_is_needed_to_the_end_is_not_overwritten():
    body = "c = cast(x, f32); e = exp(c); return e / sum(e, dims=[1], keepdim=true) + c"
    fusion = fusion_of("x: bf16[M, N]", body)
    fuser.compile(fusion, "ascend-sim").validate(random_inputs(fusion, M=3, N=20001))


@pytest.mark.parametrize(
    ("body", "schedule"),
    [
        ("sum(x * x, dims=[1])", "y.split(1, 2).axis(2).parallelize(cluster)"),
        ("argmax(x, 1)", "y.split(1, 2).axis(2).parallelize(cluster)\ny.axis(0).parallelize(core)"),
        ("sum(x, dims=[1])", "y.split(0, 2).axis(1).parallelize(cluster)"),
        (
            "max(x, dims=[1])",
            "y.split(1, 32).split(1, 2).axis(2).parallelize(cluster)\n"
            "y.axis(3).parallelize(vectorize)",
        ),
        (
            "sum(x, dims=[0])",
            "y.split(0, 2).axis(1).parallelize(cluster)\n"
            "y.split(2, 32).axis(3).parallelize(vectorize)",
        ),
    ],
)
def test_a_manual_schedule_may_use_a_pair(body, schedule):
    fusion = fusion_of("x: f32[M, N]", f"y = {body}\nreturn y", schedule)
    executable = fuser.compile(fusion, "ascend-sim")
    for rows, length in ((7, 145), (1, 1), (4, 32)):
        executable.validate(random_inputs(fusion, M=rows, N=length))


def test_a_cluster_is_at_most_a_pair():
    schedule = "y.split(1, 3).axis(2).parallelize(cluster)"
    fusion = fusion_of("x: f32[M, N]", "y = sum(x, dims=[1])\nreturn y", schedule)
    with pytest.raises(ScheduleError, match="cluster is 3 and its limit is 2"):
        fuser.lower(fusion, target="ascendc")


def test_a_shifted_row_that_is_longer_than_a_tile_is_read_once():
    assert variant_run(example("causal_conv1d"), B=1, C=3, T=20001) == "held"
    assert_cost(example("causal_conv1d"), 1, 1, B=2, C=1024, T=32768)
