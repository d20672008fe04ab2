"""Asks for two large blocks on a multiprocessor, so that one loads while the other reduces.

__launch_bounds__(512)   ->   __launch_bounds__(512, 2)
"""

from __future__ import annotations

from dataclasses import replace

from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.ir.kernel.traverse import buffers_used
from fuser.lowering.cuda import costs
from fuser.lowering.loops.context import Context


def bound_registers(kernel: Kernel, context: Context) -> Kernel:
    """A kernel whose barriers are all in loops prefetches instead."""
    if kernel.max_threads == costs.LARGE_BLOCK and _holds_rows(kernel):
        return replace(kernel, least_blocks=2)  # or ptxas would save registers for eight
    body = kernel.body
    barriers = [at for at, statement in enumerate(body) if isinstance(statement, kir.Barrier)]
    if not barriers or kernel.max_threads != costs.MOST_THREADS:
        return kernel
    held = max(_bytes_held(body[:at], body[at:]) for at in barriers)
    return replace(kernel, least_blocks=2) if held <= costs.MOST_LIVE_BYTES else kernel


def _bytes_held(before: kir.Block, after: kir.Block) -> int:
    work = [statement for statement in before if not isinstance(statement, kir.Allocate)]
    live = set(buffers_used(*work)).intersection(buffers_used(*after))
    local = (buffer for buffer in live if buffer.space is kir.Space.LOCAL)
    return sum(b.dtype.size * ((b.size and b.size.constant) or 1) for b in local)


def _holds_rows(kernel: Kernel) -> bool:
    """Whether its threads keep their own elements in shared memory, as many as the call has."""
    shared = (each for each in buffers_used(*kernel.body) if each.space is kir.Space.SHARED)
    return any(x.size and x.size.constant is None and not x.crosses_threads for x in shared)
