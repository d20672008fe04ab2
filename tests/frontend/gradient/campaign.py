"""Gradients of random programs against PyTorch's.

python -m tests.frontend.gradient.campaign DEVICE COUNT [FIRST_SEED]
"""

import dataclasses
import random
import sys
import traceback
from collections import Counter

import numpy as np

import fuser
from fuser import UnsupportedError
from fuser.frontend.gradient.derive import float_positions, results_of
from fuser.ir import reference
from fuser.ir.fusion.exprs import Matmul, Scatter
from fuser.ir.fusion.meanings import cast
from fuser.lowering.ascend.types import fit_to_ascend
from tests.frontend.gradient import oracle
from tests.fuzz.cases import Case, Tensor
from tests.fuzz.programs import grow

_FINITE_VALUES = ("plain", "positive", "ties", "index", "distinct")
_EPSILONS = {
    "f64": 1e-4,
    "f32": 1e-4,
    "f16": 2**-9,
    "bf16": 2**-6,
    "f8e4m3": 2**-3,
    "f8e5m2": 2**-2,
}


class NoVerdictError(AssertionError):
    """Terms cancel, so that PyTorch's own gradient changes when it is taken in f64."""


def case_of(seed):
    """Its floats are of moderate size. Overflows would fall differently in each implementation."""
    rng = random.Random(f"gradient {seed}")
    first, *middle, last = (rng.randbytes(48) for _ in range(rng.randint(4, 10)))
    draft = grow((first, middle, last), has_long_axes=seed % 8 == 0)
    arguments = [
        dataclasses.replace(x, values="plain")
        if isinstance(x, Tensor) and x.values not in _FINITE_VALUES
        else x
        for x in draft.arguments
    ]
    return Case(str(draft.fd.fusion), arguments)


def agreeing(fusion, inputs, device="reference", seed=0):
    """Raises unless the gradient is PyTorch's, wherever that is finite. Returns how many of those
    elements are not 0."""
    gradient = fuser.parse(str(fuser.grad(fusion)))
    shapes = dict(zip(fusion.outputs, reference.evaluate(fusion, inputs), strict=True))
    rng, results = np.random.default_rng(seed), results_of(fusion)
    cotangents = {
        results[at]: cast(
            np.asarray(rng.standard_normal(shapes[results[at]].shape)), results[at].type
        )
        for at in float_positions(results)
    }
    arguments = [*inputs, *cotangents.values()]
    executable = fuser.compile(gradient, device)
    if device != "reference":
        executable.validate(arguments)
    # Products and sums by index round their terms, which the oracle keeps in f32.
    rounding = (x for x in gradient.expressions() if isinstance(x, Matmul | Scatter))
    narrow = [str(x.operands[0].type) for x in rounding] + ["f16"] * ("tf32" in str(gradient))
    count, wanted = 0, oracle.gradients(fusion, inputs, cotangents)
    found = zip(gradient.outputs, executable(*arguments), wanted, strict=True)
    for at, (value, ours, theirs) in enumerate(found):
        assert (ours.shape, ours.dtype) == (theirs.shape, value.type.numpy)
        with np.errstate(all="ignore"):
            theirs = cast(theirs, value.type).astype(np.float64)
        is_finite = np.isfinite(theirs)
        ours, theirs = ours.astype(np.float64)[is_finite], theirs[is_finite]
        within = max(_EPSILONS.get(name, 0) for name in ["f32", *narrow])
        floor = within * max(np.abs(theirs).max(initial=0), 1)
        relative = _EPSILONS.get(str(value.type), 1)
        if not np.allclose(ours, theirs, relative, floor):
            exact = oracle.gradients(fusion, inputs, cotangents, oracle.in_f64)[at][is_finite]
            exact = cast(exact, value.type).astype(np.float64)
            if not np.allclose(theirs, exact, relative, floor):
                raise NoVerdictError(value.label)
        np.testing.assert_allclose(ours, theirs, relative, floor, False, err_msg=value.label)
        count += np.count_nonzero(theirs)
    return count


def outcome(seed, device):
    """Raises on a disagreement."""
    case = case_of(seed)
    fusion = fuser.parse(case.text)
    if not float_positions(fusion.inputs) or not float_positions(fusion.outputs):
        return "no floats"
    try:
        if device.startswith("ascend"):
            fit_to_ascend(fusion.clone()[0])
            fit_to_ascend(fuser.grad(fusion))
        fuser.grad(fusion)
    except UnsupportedError as error:
        return "bitcast" if "bitcast has no" in str(error) else "not on this target"
    try:
        count = agreeing(fusion, case.inputs(fusion), device, seed)
    except NoVerdictError:
        return "PyTorch's f32 and f64 disagree"
    return "agrees" if count else "agrees on zeros"


def main(device, count, seed=0):
    """Goes on until `count` programs have gradients that are not all 0."""
    outcomes, seed = Counter(), int(seed)
    while outcomes["agrees"] + outcomes["FAILED"] < int(count):
        try:
            outcomes[outcome(seed, device)] += 1
        except Exception:
            outcomes["FAILED"] += 1
            print(f"# seed {seed}\n{case_of(seed)}{traceback.format_exc(limit=-2)}", flush=True)
        seed += 1
    print(dict(outcomes))
    return bool(outcomes["FAILED"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
