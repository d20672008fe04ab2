"""PyTorch's autograd, on a fusion put into PyTorch's own ops one expression at a time.

Each result is then given the reference's bits, so that both sides see the same ties and jumps.
"""

import numpy as np
import torch

from fuser import DataType, TensorView
from fuser.ir import reference
from fuser.ir.fusion import exprs

_OPS = {
    "set": lambda x: x,
    "cast": lambda x: x,
    "truediv": torch.true_divide,
    "floor_divide": lambda x, y: torch.div(x, y, rounding_mode="floor"),
    "floor_mod": torch.remainder,
    "erfcinv": lambda x: -torch.special.ndtri(x / 2) / 2**0.5,
}
_CLAMPS = {"maximum": torch.clamp_min, "minimum": torch.clamp_max}


class _WithValues(torch.autograd.Function):
    forward = staticmethod(lambda context, computed, values: values.clone())
    backward = staticmethod(lambda context, gradient: (gradient, None))


def as_tensor(array, dtype):
    """Narrow floats as f32, and integers as i64."""
    wide = dtype.arithmetic if dtype.is_float or dtype is DataType.Bool else DataType.Int
    return torch.from_numpy(np.array(np.asarray(array).astype(wide.numpy), order="C"))


def in_f64(array, dtype):
    return as_tensor(array, DataType.Double if dtype.is_float else dtype)


def gradients(fusion, inputs, cotangents, as_tensor=as_tensor):
    """For each float tensor input. `cotangents` has an array for some of `fusion.outputs`."""
    sources = {x: [] for x in fusion.inputs if isinstance(x, TensorView) and x.type.is_float}

    def operand(value, array, tensor):
        if value in sources and not sources[value]:
            sources[value].append(as_tensor(array, value.type).requires_grad_())
        if value in sources:
            return sources[value][0]
        return as_tensor(array, value.type) if tensor is None else tensor

    def step(expr, operands, sizes):
        arrays = reference.apply(expr, [array for array, _ in operands], sizes)
        tensors = [operand(x, *each) for x, each in zip(expr.operands, operands, strict=True)]
        first = None
        is_bitcast = isinstance(expr, exprs.Elementwise) and expr.op.name == "bitcast"
        if expr.result.type.is_float and any(x.requires_grad for x in tensors) and not is_bitcast:
            values = as_tensor(arrays[0], expr.result.type)
            computed = _in_pytorch(expr, tensors, sizes)
            first = _WithValues.apply(computed.to(values.dtype).expand(values.shape), values)
        return [(arrays[0], first), *((array, None) for array in arrays[1:])]

    outputs = reference.interpret(fusion, inputs, lambda array, dtype: (array, None), step)
    ends = [
        (tensor, as_tensor(cotangents[value], value.type))
        for value, (_, tensor) in zip(fusion.outputs, outputs, strict=True)
        if value in cotangents and tensor is not None
    ]
    if ends:
        torch.autograd.backward(*zip(*ends, strict=True))
    shapes = dict(zip(fusion.inputs, map(np.shape, inputs), strict=True))
    return [
        leaf[0].grad.numpy() if leaf and leaf[0].grad is not None else np.zeros(shapes[x])
        for x, leaf in sources.items()
    ]


def _in_pytorch(expr, operands, sizes):
    x = operands[0]
    match expr:
        case exprs.Elementwise(op=op):
            table = _CLAMPS if expr.result.is_clamped else _OPS
            return (table.get(op.name) or getattr(torch, op.name))(*operands)
        case exprs.Reduce(axes=axes):
            rows = x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
            name = expr.reducer.name if rows.shape[-1] else "sum"
            if name.startswith("arg"):
                return getattr(rows, name[3:])(-1).values
            return getattr(rows, {"max": "amax", "min": "amin"}.get(name, name))(-1)
        case exprs.Scan(axis=axis):
            result = getattr(x, f"cum{expr.reducer.name}")(axis)
            return result if isinstance(result, torch.Tensor) else result.values
        case exprs.Matmul():
            return x @ operands[1]
        case exprs.Sort(axis=axis, descending=descending):
            return x.sort(dim=axis, descending=descending, stable=True).values
        case exprs.Scatter(axis=axis):
            index, source = operands[1].expand(operands[2].shape), operands[2]
            length = x.shape[axis]  # and one more place, for what is skipped
            index = torch.where(index < 0, length if expr.skips_negative else index + length, index)
            spare = x.new_zeros(*x.shape[:axis], 1, *x.shape[axis + 1 :])
            write = torch.scatter_add if expr.adds else torch.scatter
            return write(torch.cat([x, spare], axis), axis, index, source).narrow(axis, 0, length)
    return _moved(expr, operands, sizes)


def _moved(expr, operands, sizes):
    """The reference moves the numbers of the elements, and PyTorch indexes by them."""
    numbers, start, moved = [], 0, []
    for at, x in enumerate(operands):
        if isinstance(expr, exprs.Gather) and at:
            numbers.append(x.numpy())
        else:
            numbers.append(np.arange(start, start + x.numel()).reshape(x.shape))
            start += x.numel()
            moved.append(x.reshape(-1))
    return torch.cat(moved)[as_tensor(reference.move(expr, numbers, sizes), DataType.Int)]
