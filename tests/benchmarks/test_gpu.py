import json
import os
import subprocess
import sys
import zipfile

import pytest

from benchmarks import decoding, gpu, tasks
from benchmarks.checks import pytest_arguments
from benchmarks.processes import Job
from benchmarks.resume import Kept, kept_of
from benchmarks.workloads import BLOCK, ROOT, WORKLOADS, cases
from fuser.errors import DeviceError, ValidationError
from fuser.runtime.cuda.driver import open_driver
from tests.stand_ins.cuda import torch_as_gpu
from tests.support.devices import HAS_GPU

torch = pytest.importorskip("torch")

# A worker that dies in fuser's first case.
DYING = """
import json, pathlib, sys
from benchmarks.tasks import record
for task in json.loads(sys.argv[2]):
    record(pathlib.Path(sys.argv[1]), task, {"unfinished": True})
    if task == ["total_sum bf16 3x4096", "fuser"]:
        sys.exit(7)
    record(pathlib.Path(sys.argv[1]), task, {})
"""


def run_command(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", *arguments],
        cwd=ROOT,
        env={**os.environ, "OUT": str(folder)},
        capture_output=True,
        text=True,
    )


def new_run(folder, *arguments):
    run = gpu.Run(gpu._parse([f"--out={folder}", *arguments]), folder)
    run.report.machine = {"gpu": "a GPU"}
    return run


def test_a_short_rehearsal_goes_through_the_cuda_device_and_a_second_resumes(tmp_path):
    phases = ["--phase=tests", "--phase=sanitizer", "--phase=measure"]
    tests = "--tests=every_row_length and bias_gelu and bf16 or captures_a_call"
    result = run_command(tmp_path, "--rehearse", "--workload=total_sum", *phases, tests)
    assert result.returncode == 0, result.stdout + result.stderr
    text = (tmp_path / "results.json").read_text()
    results = json.loads(text)
    assert list(results["checks"]) == ["tests", "memcheck", "racecheck"]
    assert all("[cuda-" in check["passed"][0] for check in results["checks"].values())
    assert "- 2 skipped: needs a GPU, and PyTorch for CUDA" in result.stdout
    assert [case["fuser"]["launches"] for case in results["cases"]] == [1, 1]
    assert "Fake GPU" in results["machine"]["gpu"] and "seconds" not in text
    assert (tmp_path / "results.md").read_text() == result.stdout
    again = run_command(tmp_path, "--rehearse", "--workload=total_sum", "--phase=measure")
    assert again.stdout == result.stdout and "measuring" not in again.stderr


def test_a_run_keeps_what_still_holds_of_the_last(tmp_path):
    ours, theirs, failed = (("total_sum bf16 32768x4096", c) for c in ("fuser", "eager", "compile"))
    report = new_run(tmp_path).report
    report.outcomes = {ours: {"max_error": 0}, theirs: {}, failed: {"error": "no"}}
    report.checks = {"tests": {"ok": True, "summary": "ok"}}
    report.write()
    assert list(kept_of(tmp_path / "results.json", report).outcomes) == [ours, theirs]
    report.source = "changed"
    assert kept_of(tmp_path / "results.json", report) == Kept({theirs: {}})
    report.machine = {"gpu": "another"}
    assert kept_of(tmp_path / "results.json", report) == Kept()


def test_every_workload_is_timed_before_any_second_case_or_rival():
    every = cases(WORKLOADS, rehearsal=False)
    order = tasks.by_worth(every, False, [])
    ours = [name.split()[0] for name, contender in order if contender != tasks.DEFAULT]
    first = ours[: len(WORKLOADS) + 1]
    assert first[0] == "device-to-device" and sorted(first[1:]) == sorted(WORKLOADS)
    products = sum(bool(case.epilogue) for case in every)
    assert len(set(order)) == len(order) == 1 + 4 * len(every) + 2 * products


def test_no_gpu_is_said_at_once(tmp_path):
    if HAS_GPU:
        pytest.skip("needs a machine with no GPU")
    result = run_command(tmp_path)
    assert result.returncode == 2 and "--rehearse needs no GPU" in result.stderr


def test_a_dead_worker_costs_one_task(tmp_path, monkeypatch):
    def worker(self, step, journal, wanted):
        return Job([sys.executable, "-c", DYING, journal, json.dumps(wanted)], tmp_path / "log")

    monkeypatch.setattr(gpu.Run, "_worker", worker)
    run = new_run(tmp_path, "--phase=measure", "--workload=total_sum", "--rehearse")
    run.measure()
    run.update()
    narrow, wide = run.report.rows()
    assert "status 7" in narrow["fuser"]["error"]
    assert narrow["eager"] == wide["fuser"] == wide["eager"] == {}


def test_each_first_call_has_a_new_process_and_empty_caches(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(gpu, "run_jobs", lambda jobs, *_: commands.append(jobs[0].command))
    new_run(tmp_path, f"--workload={BLOCK}").measure()
    assert [json.loads(command[-1]) for command in commands] == [
        [[BLOCK, contender]] for contender in ("fuser", "eager", "compile")
    ]
    assert len({word for command in commands for word in command if "_CACHE_DIR=" in word}) == 9


def test_the_training_step_is_checked(monkeypatch):
    from benchmarks import training

    assert training.measure("fuser", rehearsal=True)["max_error"] < 2**-6
    monkeypatch.setattr(training, "_compiled", lambda block, _: training.Block(64).bfloat16())
    x = torch.randn(1, 4, 64, dtype=torch.bfloat16, requires_grad=True)
    with pytest.raises(ValidationError, match="gradient 0 is off"):
        training.gradient_error(training.Block(64).bfloat16(), x, x.detach())


def test_wheels_supply_only_what_is_missing_or_too_old(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("numpy", "not_installed"):
        with zipfile.ZipFile(tmp_path / f"{name}-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", "")
    gpu.unpack_wheels(tmp_path, tmp_path / "site")
    assert os.listdir(tmp_path / "site") == ["not_installed"]
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["numpy>=99"]')
    monkeypatch.setattr(gpu, "ROOT", tmp_path)
    gpu.unpack_wheels(tmp_path, tmp_path / "site")
    assert sorted(os.listdir(tmp_path / "site")) == ["not_installed", "numpy"]


@pytest.mark.parametrize("workload", WORKLOADS)
def test_each_baseline_computes_its_example(workload, monkeypatch):
    from benchmarks.worker import Bench

    monkeypatch.setattr("fuser.runtime.executable._TIMED_CALLS", 1)  # each is simulated
    case = cases([workload], rehearsal=True)[0]
    assert Bench(rehearsal=True).measure((case.name, "fuser"))["max_error"] < 2**-7


def test_a_decoder_is_timed_on_1_and_32_tokens_beside_its_rivals(tmp_path):
    run = new_run(tmp_path, "--workload=greedy", "--workload=total_sum")
    run.update()
    assert {task for task in run.report.left if "graph" in task[0]} == {
        (f"greedy bf16 {tokens}x151936 in a graph", contender)
        for tokens in (1, 32)
        for contender in ("fuser", "eager", "compile")
    }


@pytest.mark.parametrize(("workload", "launches"), [("add_rms_norm", 1), ("matmul_bias_gelu", 2)])
def test_a_rehearsal_captures_a_decoding_step(fake, workload, launches):
    from benchmarks.worker import Bench

    case = decoding.cases([workload], rehearsal=True)[0]
    with torch_as_gpu():
        outcome = Bench(rehearsal=True).measure((case.name, "fuser"))
        assert outcome["launches"] == launches and outcome["max_error"] < 2**-7
        with torch.cuda.graph(None), pytest.raises(DeviceError, match="CAPTURE_UNSUPPORTED"):
            open_driver(0).synchronize(0)


@pytest.mark.parametrize("wrong", [1.01, float("nan")])
def test_one_wrong_element_fails_the_check(wrong):
    from benchmarks.worker import check

    exact = torch.ones(1000, dtype=torch.float64)
    result = exact.float()
    result[500] = wrong
    with pytest.raises(ValidationError, match="output 0 is off"):
        check([result], [exact])


def test_a_position_must_be_exact_and_a_quantised_value_need_not():
    from benchmarks.worker import check

    check([torch.tensor([4], dtype=torch.int8)], [torch.tensor([5])])
    with pytest.raises(ValidationError, match="output 0 is off"):
        check([torch.tensor([4])], [torch.tensor([5])])


def test_our_own_products_are_tested_though_cublas_is_installed(tmp_path, monkeypatch):
    jobs = []
    monkeypatch.setattr(gpu, "run_jobs", lambda started, *_: jobs.extend(started))
    new_run(tmp_path, "--phase=tests").test_and_prepare()
    is_own = {job.log.stem: "FUSER_CUBLAS=0" in job.command for job in jobs}
    assert is_own == {"tests": True, "cublas": False}


def test_a_run_leaves_at_most_seven_files(tmp_path, monkeypatch):
    jobs = []
    monkeypatch.setattr(gpu, "run_jobs", lambda started, *_: jobs.extend(started))
    run = new_run(tmp_path, "--rehearse", "--workload=total_sum")
    run.test_and_prepare()
    run.measure()
    assert len({job.log for job in jobs} | {"results.json", "results.md"}) == 7


FAULTING = """
from benchmarks import device_tests
from fuser.errors import DeviceError

class Driver:
    has_faulted = False
    def synchronize(self, stream):
        if self.has_faulted:
            raise DeviceError("illegal address")

device_tests.open_driver = lambda ordinal: Driver()

def test_a_fault_on_a_gpu():
    Driver.has_faulted = True
    Driver().synchronize(0)

def test_the_next_on_a_gpu():
    Driver().synchronize(0)

def test_on_the_host():
    assert False
"""


def test_a_fault_costs_one_test(tmp_path):
    pytest.importorskip("xdist")
    (tmp_path / "test_faulting.py").write_text(FAULTING)
    settings = {**os.environ, "FUSER_TEST_DEVICES": "cuda", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", *pytest_arguments(), "-n1"]
    output = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
    assert "illegal address" in output.stdout
    assert "1 passed" in output.stdout and "the_next" not in output.stdout
    assert "on_the_host" not in output.stdout
