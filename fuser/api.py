"""`lower`, which reaches into the runtime only to read example inputs."""

from __future__ import annotations

from collections.abc import Sequence

from fuser.errors import ArgumentError
from fuser.ir.collector import full_collections_deferred
from fuser.ir.fusion import Fusion
from fuser.lowering.hardware import describe
from fuser.lowering.program import Program


@full_collections_deferred()
def lower(
    fusion: Fusion,
    target: str = "cuda",
    arch: str | None = None,
    inputs: Sequence[object] | None = None,
) -> Program:
    """With example `inputs`, the program holds only the variants that they launch."""
    program = Program(fusion, describe(target, arch))
    if inputs is None:
        return program
    from fuser.runtime.arguments import accept
    from fuser.runtime.dispatch import Dispatcher, bind

    if not isinstance(inputs, list | tuple):
        raise ArgumentError(f"lower: inputs is {type(inputs).__name__}; pass a list of arguments")
    values = bind(program.signature, accept(program.signature, inputs), program.hardware.resources)
    return program.restricted(Dispatcher(program).resolve(values).keys)
