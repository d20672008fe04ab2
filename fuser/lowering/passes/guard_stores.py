"""Puts a store that has a condition under a test of it.

y[p] <- t when p < n   ->   if p < n: y[p] <- t
"""

from __future__ import annotations

from dataclasses import replace

from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.ir.kernel.traverse import guarded, is_store, rewrite
from fuser.lowering.loops.context import Context


def guard_stores(kernel: Kernel, context: Context) -> Kernel:
    def tested(statement: kir.Statement) -> kir.Block:
        if isinstance(statement, kir.Copy) and is_store(statement):
            return guarded(statement.when, [replace(statement, when=())])
        return (statement,)

    is_indexed = any(y.window and y.window.indexed for y in context.fusion.outputs)
    overlaps = any(stage.starts for stage in context.stages.values())
    return replace(kernel, body=rewrite(kernel.body, tested)) if is_indexed or overlaps else kernel
