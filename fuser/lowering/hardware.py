"""What the compiler knows about each chip."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from fuser.errors import ArgumentError
from fuser.ir.domain import ParallelType
from fuser.ir.dtypes import DataType
from fuser.ir.index import Index, Role, symbol

# Resource limits are arguments of the host code, so that one build serves a family of chips.
CORES = symbol("core_count", Role.PARAMETER)  # multiprocessors, or vector cores
BUFFER_BYTES = symbol("buffer_bytes", Role.PARAMETER)  # shared memory a block, or Unified Buffer

WARP = 32
ACCESS_BYTES = 16  # the widest access of a CUDA thread
BLOCK_BYTES = 32  # the unit of the Unified Buffer
SECTOR_BYTES = 32  # the least that a CUDA chip fetches from global memory
WORKSPACE_ALIGNMENT = 512
CUBLAS_TYPES = (DataType.Half, DataType.BFloat16, DataType.Float, DataType.Double)


@dataclass(frozen=True, slots=True)
class Hardware:
    target: str
    arch: str
    resources: Mapping[Index, int]
    launch_limits: Mapping[ParallelType, int]
    max_threads: int
    has_tiles: bool  # `vectorize` loops form tiles of run-time size, on up to two axes
    has_f64: bool
    has_cublas: bool = False  # only a device can tell, so an export never relies on it


_CUDA_LAUNCH_LIMITS = {
    ParallelType.grid_x: 2**31 - 1,
    ParallelType.grid_y: 65535,
    ParallelType.grid_z: 65535,
    ParallelType.block_x: 1024,
    ParallelType.block_y: 1024,
    ParallelType.block_z: 64,
}


def _cuda(arch: str, multiprocessors: int, shared_kib: int) -> Hardware:
    resources = {CORES: multiprocessors, BUFFER_BYTES: shared_kib * 1024}
    clusters = {ParallelType.cluster: 8} if int(arch[3:]) >= 90 else {}
    return Hardware("cuda", arch, resources, _CUDA_LAUNCH_LIMITS | clusters, 1024, False, True)


def _ascend(arch: str, vector_cores: int) -> Hardware:
    # Of 192 KiB, the last 8 KiB and 256 bytes belong to the API.
    resources = {CORES: vector_cores, BUFFER_BYTES: 188_160}
    limits = {ParallelType.core: 65535, ParallelType.cluster: 2}
    return Hardware("ascendc", arch, resources, limits, 1, True, False)


# The first chip of a target is its default.
_CHIPS = {
    "cuda": (
        _cuda("sm_90", 132, 227),
        _cuda("sm_80", 108, 163),
        _cuda("sm_86", 84, 99),
        _cuda("sm_87", 16, 163),
        _cuda("sm_89", 128, 99),
        _cuda("sm_100", 148, 227),
        _cuda("sm_103", 148, 227),
        _cuda("sm_110", 20, 227),
        _cuda("sm_120", 170, 99),
        _cuda("sm_121", 48, 99),
    ),
    "ascendc": (
        *(
            _ascend(f"ascend910{chip}", 48)
            for chip in ("b1", "b2", "_93", "_9381", "_9382", "_9391", "_9392")
        ),
        *(_ascend(f"ascend910{chip}", 40) for chip in ("b3", "b4", "b4-1", "_9362", "_9372")),
    ),
}

TARGETS = tuple(_CHIPS)


def describe(target: str, arch: str | None = None) -> Hardware:
    if target not in TARGETS:
        raise ArgumentError(f"unknown target {target!r}; use {' or '.join(TARGETS)}")
    for chip in _CHIPS[target]:
        if arch is None or chip.arch == str(arch).lower():
            return chip
    known = ", ".join(chip.arch for chip in _CHIPS[target])
    raise ArgumentError(f"unknown arch {arch!r} for the target {target}; use one of {known}")
