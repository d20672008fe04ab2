"""The ways to make one more tensor from `x`. Each is valid, or gives None if it does not apply."""

import math

from fuser import DataType, TensorView
from fuser.ir.algebra.index import ONE
from fuser.ir.fusion.ops import OPS, TypeRule
from tests.fuzz.draft import FLOATS, INTEGERS, MOST_ELEMENTS, TYPES

_COMMON = ["add", "sub", "mul", "add", "mul", "maximum", "abs", "neg", "relu", "tanh", "exp"]
_TABLE = [name for name in OPS if name not in ("cast", "where")]
_COMPOSITES = {"silu": 1, "gelu": 1, "frac": 1, "isposinf": 1, "isneginf": 1, "clamp": 3}
_COMPOSITES |= {"threshold": 3, "lerp": 3, "addcmul": 3}
_MOST_AXES = 5


def _as_one_of(draft, x, dtypes):
    return x if x.type in dtypes else draft.ops.cast(x, draft.pick(dtypes))


def _axis(draft, x):
    return draft.pick(range(x.ndim - 1, -1, -1))


def _dims(draft, x):
    return sorted({_axis(draft, x) for _ in range(draft.pick([1, 1, 1, 2, 2, 6]))})


# Elementwise


def arithmetic(draft, x):
    op = OPS[draft.pick(_TABLE if draft.pick.chance(0.5) else _COMMON)]
    dtypes = {
        TypeRule.INTEGER: INTEGERS,
        TypeRule.BITS: [*INTEGERS, DataType.Bool],
        TypeRule.NUMBER: [*FLOATS, *INTEGERS],
    }.get(op.rule, TYPES)
    x = _as_one_of(draft, x, dtypes)
    operands = [x, draft.partner(x, dtypes)] if op.arity == 2 else [x]
    return getattr(draft.ops, op.name)(*operands[:: draft.pick([1, 1, -1])])


def cast(draft, x):
    return draft.ops.cast(x, draft.pick(TYPES))


def bitcast(draft, x):
    x = _as_one_of(draft, x, [dtype for dtype in TYPES if dtype is not DataType.Bool])
    if draft.pick.chance(0.3):
        x = draft.ops.cast(x, DataType.Float8_e8m0fnu)
    others = [t for t in (*INTEGERS, *FLOATS) if t.size == x.type.size and t is not x.type]
    return draft.ops.bitcast(x, draft.pick(others))


def choice(draft, x):
    other = draft.partner(x)
    test = getattr(draft.ops, draft.pick(["gt", "le", "eq"]))(x, draft.pick([0, 1, other]))
    return draft.ops.where(test, *[x, other][:: draft.pick([1, -1])])


def wide_operand(draft, x):
    """An integer op with a number that the tensor's type may not hold."""
    pick, x = draft.pick, _as_one_of(draft, x, INTEGERS)
    above = pick([128, 256, 300, 2**31, 2**32 + 1])
    low, high = (draft.scalar(n, DataType.Int) if pick.chance(0.5) else n for n in (-above, above))
    if pick.chance(0.3):
        return draft.ops.clamp(x, low, high)
    name = pick(["lt", "le", "gt", "ge", "eq", "ne", "floor_mod", "div", "bitwise_right_shift"])
    return getattr(draft.ops, name)(*[x, pick([high, low])][:: pick([1, -1])])


def composite(draft, x):
    name = draft.pick(list(_COMPOSITES))
    x = _as_one_of(draft, x, FLOATS)
    others = [draft.partner(x), 0.25] if _COMPOSITES[name] == 3 else []
    return getattr(draft.ops, name)(x, *others)


# Reductions, scans and products


def reduction(draft, x):
    name = draft.pick(["sum", "sum", "sum", "max", "max", "min", "mean", "prod"])
    return x.ndim and getattr(draft.ops, name)(x, _dims(draft, x), keepdim=draft.pick.chance(0.5))


def composite_reduction(draft, x):
    name = draft.pick(["logsumexp", "logsumexp", "any", "all"])
    if name != "logsumexp" and draft.pick.chance(0.7):
        x = x > draft.pick([1, -1, 0])
    return x.ndim and getattr(draft.ops, name)(x, _dims(draft, x), draft.pick.chance(0.5))


def centre(draft, x):
    name = draft.pick(["mean", "max", "sum", "min"])
    x = _as_one_of(draft, x, [*FLOATS, *INTEGERS])
    return x.ndim and x - getattr(draft.ops, name)(x, _dims(draft, x), keepdim=True)


def norm(draft, x):
    name = draft.pick(["softmax", "softmax", "log_softmax", "layer_norm", "rms_norm"])
    if x.ndim and name.endswith("softmax"):
        return getattr(draft.ops, name)(x, _axis(draft, x))
    return x.ndim and getattr(draft.ops, name)(x, draft.input(draft.like(x)[-1:]))


def statistics(draft, x):
    if not x.ndim:
        return None
    pick = draft.pick
    if pick.chance(0.2):
        first, second, _ = draft.ops.welford(x, _dims(draft, x))
    else:
        first, second = draft.ops.var_mean(x, _dims(draft, x), pick([0, 1]), pick.chance(0.5))
    draft.tensors.append(second)
    return first


def dependent_sum(draft, x):
    """Of terms that wait for other reductions of their row."""
    if not x.ndim:
        return None
    ops, pick, dims = draft.ops, draft.pick, _dims(draft, x)
    x = _as_one_of(draft, x, FLOATS)

    def factor(x):
        centre = pick([ops.max, ops.max, ops.min, ops.mean])
        c = x - centre(x, dims, keepdim=True)
        if centre != ops.mean and pick.chance(0.7):
            rate = pick([1.0, 0.3, draft.scalar(1.5, DataType.Float)])
            return ops.exp(c * rate if centre == ops.max else -c * rate)
        return x / ops.max(ops.abs(x), dims, keepdim=True) if pick.chance(0.25) else c

    term, other = factor(x), draft.input(draft.like(x), x.type)
    if pick.chance(0.7):
        term = (
            term * pick([lambda: term, lambda: other, lambda: factor(x), lambda: factor(other)])()
        )
    return ops.sum(ops.where(other > 0, term, 0.0) if pick.chance(0.2) else term, dims)


def attention(draft, x):
    if not x.ndim:
        return None
    ops, pick = draft.ops, draft.pick
    x, (*rows, length) = _as_one_of(draft, x, FLOATS), draft.like(x)
    shared = [None if pick.chance(0.3) else extent for extent in rows]
    if pick.chance(0.5):
        depth = draft.extent(draft.shape(x))
        query, keys = (draft.input([*n, depth], x.type) for n in ([*rows, None], [*shared, length]))
        x = ops.sum(query * keys, [-1]) + (x if pick.chance(0.3) else 0.5)
    if pick.chance(0.6):
        edge = draft.shape(x)[-1] // pick([2, 3, 1])
        x = ops.where(pick([ops.lt, ops.ge])(ops.iota(x.size(-1)), edge), x, -math.inf)
    values = draft.input([*shared, length, draft.extent(draft.shape(x))], pick(FLOATS[:2]))
    return ops.sum(ops.softmax(x, -1)[..., None] * values, [-2])


def best_position(draft, x):
    if not x.ndim or not draft.shape(x)[axis := _axis(draft, x)]:
        return None
    find = draft.pick([draft.ops.argmax, draft.ops.argmin])
    if draft.pick.chance(0.3):
        return draft.ops.take_along_axis(x, find(x, axis, keepdim=True), axis)
    return find(x, axis, draft.pick.chance(0.5))


def scan(draft, x):
    name = draft.pick(["cumsum", "cumsum", "cummax", "cummin", "cumprod"])
    return x.ndim and getattr(draft.ops, name)(x, _axis(draft, x))


def moved_scan(draft, x):
    """A scan that is read backwards, one place on, or at its end."""
    if not x.ndim:
        return None
    ops = draft.ops
    c = draft.pick([ops.cumsum, ops.cummax])(x, -1)
    how = draft.pick(["backwards", "shifted", "end"])
    if how == "end":
        return ops.maximum(x, c[..., -1:])
    return ops.flip(c, -1) if how == "backwards" else ops.pad(c, [1, -1])


def both_ways(draft, x):
    """Rows and columns of one tensor, as in the gradients of a norm, perhaps of a batch."""
    if x.ndim < 2:
        return None
    draft.fd.add_output(draft.ops.sum(x, list(range(draft.pick([0, 0, x.ndim - 2]), x.ndim - 1))))
    return x * draft.ops.sum(x, [-1], keepdim=True)


def _swept(draft, x):
    return draft.pick([norm, centre, reduction, statistics, best_position, dependent_sum])(draft, x)


def crossed(draft, x):
    """Reductions beside a transpose, of sizes that make whole tiles."""
    sides = [draft.pick([16, 24, 40, 64, 136, 264]) for _ in range(2)]
    x = draft.input([*draft.pick([[], [], [3]]), *sides])
    y = _swept(draft, x)
    is_whole = isinstance(y, TensorView) and draft.shape(y) == draft.shape(x)
    draft.fd.add_output(draft.ops.permute(y if is_whole else x, [*range(x.ndim - 2), -1, -2]))
    return y


def shared_operand(draft, x):
    """Many tokens of a few heads, and a table with a row for each token."""
    pick = draft.pick
    x = draft.input([pick([40, 300]), pick([2, 3, 9]), pick([16, 64])], pick(FLOATS))
    tokens, _, width = draft.like(x)
    y = x * draft.input([tokens, None, width], DataType.Float)
    return _swept(draft, y) if pick.chance(0.5) else y


def packed_parameters(draft, x):
    """A scale and a shift that are slices of one small tensor, perhaps as the taps of a filter."""
    if not x.ndim or not x.type.is_float:
        return None
    pick, ops = draft.pick, draft.ops
    kept = pick(range(x.ndim + 1))
    extents = [n if at == kept else None for at, n in enumerate(draft.like(x))]
    is_last, count = pick.chance(0.5), pick([2, 3, 4])
    table = draft.input([*extents, count] if is_last else [count, *extents], x.type)
    scale, shift = (table[..., at] if is_last else table[at] for at in (0, count - 1))
    delayed = pick.chance(0.3) and draft.shape(x)[-1] > 1
    y = x * scale + (ops.pad(x, [1, -1]) * shift if delayed else shift)
    return _swept(draft, y) if pick.chance(0.5) else y


def filtered(draft, x):
    """A few taps down an axis that is long enough to slide along."""
    pick, ops = draft.pick, draft.ops
    depth, width = pick([16, 17, 31, 32, 45]), pick([8, 24, 64, 100])
    x = draft.input([*pick([[], [], [3]]), depth, width], pick(FLOATS))
    y = x * draft.partner(x)
    for shift in pick([[1], [1, 2, 3], [-1, 1], [2, 4]]):
        y = y + ops.pad(x, [0, 0, shift, -shift], pick([0, 0, 1])) * draft.partner(x)
    return y


def stacked_rows(draft, x):
    """A `cat` of the rows of two norms."""
    if x.ndim < 2:
        return None
    extents, axis = draft.like(x), draft.pick(range(x.ndim - 1))
    extents[axis] = draft.pick([1, 2, 9])
    pieces = [draft.ops.softmax(each, -1) for each in (x, draft.input(extents))]
    y = draft.ops.cat(pieces, axis)
    draft.fd.add_output(y * draft.partner(y) if draft.pick.chance(0.5) else y)
    return pieces[0]


def product(draft, x):
    if not x.ndim:
        return None
    pick, (*rows, depth) = draft.pick, draft.shape(x)
    x = _as_one_of(draft, x, FLOATS if pick.chance(0.9) else INTEGERS)
    columns = draft.extent([max(math.prod(rows), depth)])
    if math.prod([*rows, depth, columns]) > 8 * MOST_ELEMENTS:
        return None
    inner = draft.like(x)[-1]
    if pick.chance(0.4):
        bias = draft.input([columns], x.type) if pick.chance(0.5) else None
        return draft.ops.linear(x, draft.input([columns, inner], x.type), bias)
    if x.ndim > 1 and rows[-1] <= 64 and pick.chance(0.2):
        return draft.ops.matmul(x, draft.ops.permute(x, [*range(x.ndim - 2), -1, -2]))
    extents = [inner, columns][: pick([2, 2, 2, 1])]
    return draft.ops.matmul(x, draft.input(extents, x.type), tf32=pick.chance(0.2))


# Views


def permute(draft, x):
    return x.ndim > 1 and draft.ops.permute(x, draft.pick.order(x.ndim)[::-1])


def reshape(draft, x):
    pick, shape, sizes = draft.pick, draft.shape(x), x.shape()
    if not x.ndim:
        return draft.ops.reshape(x, [1])
    start = _axis(draft, x)
    end = start + pick([1, 2, 2, 3])
    total = math.prod(shape[start:end])
    factors = [n for n in (2, 3, 4, 5, 8, 16, 32, 1) if total % n == 0]
    parts = [math.prod(sizes[start:end], start=1)]
    if x.ndim < _MOST_AXES and (end == start + 1 or pick.chance(0.4)):
        factor = pick(factors)
        if pick.chance(0.3):
            parts = [draft.size(total // factor), draft.size(factor)]
        else:
            parts = [parts[0] // factor, factor]
    if 0 not in shape and pick.chance(0.4):
        parts[0] = -1
    return draft.ops.reshape(x, [*sizes[:start], *parts[:: pick([1, -1])], *sizes[end:]])


def slice_(draft, x):
    if not x.ndim:
        return None
    pick, starts, ends, steps = draft.pick, [0] * x.ndim, x.shape(), [1] * x.ndim
    for at in {_axis(draft, x), _axis(draft, x)}:
        n = draft.shape(x)[at]
        starts[at] = draft.size(pick([1, 0, 0, n // 2, n // 4, min(4, n // 2), -2, -n - 1]))
        end = pick([None, None, None, -1, n - n // 4, n + 3, "half"])
        if end is not None:
            ends[at] = (ends[at] + 1) // 2 if end == "half" else draft.size(end)
        steps[at] = draft.size(pick([1, 1, 1, 2, 3]))
    return draft.ops.slice(x, starts, ends, steps)


def subscript(draft, x):
    pick, key, has_tensor = draft.pick, [], False
    for n in draft.shape(x):
        kind = pick(["whole", "whole", "slice", "slice", "position", "tensor"])
        if kind == "slice":
            bounds = (pick([None, None, 1, n // 2, -1, -2, n + 3, -n - 1]) for _ in range(2))
            start, end = (bound and draft.size(bound) for bound in bounds)
            key.append(slice(start, end, pick([None, 2, -1, -1, -3])))
        elif kind == "position" and n:
            key.append(draft.size(pick([0, n // 2, -1, -n])))
        elif kind == "tensor" and n and not has_tensor:
            has_tensor, extents = True, [draft.extent(draft.shape(x)), 2][: pick([1, 1, 2, 0])]
            key.append(draft.input(extents, pick(INTEGERS), values="index", bound=n))
        else:
            key.append(slice(None))
    if key and pick.chance(0.3):
        key[pick(range(len(key)))] = ...
    if pick.chance(0.3):
        key.insert(pick(range(len(key) + 1)), None)
    return x[tuple(key)]


def flip(draft, x):
    return x.ndim and draft.ops.flip(x, _dims(draft, x))


def roll(draft, x):
    if not x.ndim:
        return None
    n = draft.shape(x)[axis := _axis(draft, x)]
    return draft.ops.roll(x, draft.size(draft.pick([1, -1, n // 2, 8, -n - 2, 0])), axis)


def split(draft, x):
    if not x.ndim:
        return None
    n = draft.shape(x)[axis := _axis(draft, x)]
    first = draft.pick([x.size(axis) // 2, n // 2, min(n, 8), 0])
    pieces = draft.ops.split(x, [first, x.size(axis) - first], axis)
    other, kept = pieces[:: draft.pick([1, -1])]
    draft.tensors.append(other)
    return kept


def stack(draft, x):
    alike = [y for y in draft.tensors if draft.shape(y) == draft.shape(x)]
    others = [draft.pick(alike) for _ in range(draft.pick([1, 1, 2, 3]))]
    return draft.ops.stack([x, *others], draft.pick(range(x.ndim, -1, -1)))


def fp4(draft, x):
    if not x.ndim:
        return None
    if x.type is not DataType.UInt8 and draft.shape(x)[-1] % 2 == 0:
        packed = draft.ops.to_fp4(x)
        return draft.ops.from_fp4(packed) if draft.pick.chance(0.3) else packed
    return draft.ops.from_fp4(_as_one_of(draft, x, [DataType.UInt8]))


def pad(draft, x):
    pick, widths = draft.pick, []
    for n in draft.shape(x)[::-1][: pick([1, 1, 2, 3])]:
        pair = [pick([1, 0, 0, 2, 4, 8, -1]) for _ in range(2)]
        pair = [pair[0], -pair[0]] if pick.chance(0.2) else pair
        widths += map(draft.size, pair if n + sum(pair) >= 0 else [0, 0])
    values = [0, 0.5, -math.inf] if x.type.is_float else [0, 1]
    return x.ndim and draft.ops.pad(x, widths, pick(values))


def cat(draft, x):
    if not x.ndim:
        return None
    pick, axis, pieces = draft.pick, _axis(draft, x), [x]

    def others(y):
        return [n for at, n in enumerate(draft.shape(y)) if at != axis]

    for _ in range(pick([1, 1, 2, 3])):
        if pick.chance(0.4):
            extents = draft.like(x)
            extents[axis] = draft.extent(others(x))
            pieces.append(draft.input(extents, x.type))
        else:
            fitting = [y for y in draft.tensors if y.ndim == x.ndim and others(y) == others(x)]
            pieces.append(pick(fitting))
    return draft.ops.cat(pieces[:: pick([1, -1])], axis)


def expand(draft, x):
    pick, ops = draft.pick, draft.ops
    if ONE not in x.extents or pick.chance(0.3):
        new = pick(range(x.ndim + 1))
        x = ops.unsqueeze(x, new)
    if pick.chance(0.3):
        return x
    sizes = x.shape()
    sizes[x.extents.index(ONE)] = draft.size(draft.extent(draft.shape(x)))
    return ops.expand(x, sizes)


def squeeze(draft, x):
    shape = draft.shape(x)
    if 1 in shape:
        return draft.ops.squeeze(x, [shape.index(1)])
    if not x.ndim or not (n := shape[axis := _axis(draft, x)]):
        return None
    return draft.ops.select(x, draft.size(draft.pick([0, n // 2, -1])), axis)


def triangle(draft, x):
    return x.ndim > 1 and draft.ops.triu(x, draft.size(draft.pick([0, 1, -2])))


def gather(draft, x):
    if not x.ndim or not (bound := draft.shape(x)[axis := _axis(draft, x)]):
        return None
    pick, ops, extents = draft.pick, draft.ops, draft.like(x)
    name = pick(["index_select", "take_along_axis", "gather", "embedding_fwd", "computed"])
    if name == "computed":
        return ops.take_along_axis(x, ops.cast(x * 7, DataType.Int) % x.size(axis), axis)

    def index(extents, bound=bound):
        return draft.input(extents, pick(INTEGERS), values="index", bound=bound)

    extents[axis] = draft.extent([n for at, n in enumerate(draft.shape(x)) if at != axis])
    if name == "take_along_axis":
        return ops.take_along_axis(
            x, index([None if pick.chance(0.2) else n for n in extents]), axis
        )
    if name == "gather":
        if x.ndim > 1 and pick.chance(0.5):
            extents[axis - 1] = -(-draft.shape(x)[axis - 1] // 2)
        return ops.gather(x, index(extents), axis)
    if name == "embedding_fwd" and x.ndim == 2 and axis == 0:
        return ops.embedding_fwd(index([extents[0], pick([None, 2])]), x)
    return ops.index_select(x, index([extents[axis]]), axis)


# Order and writes


def ordered(draft, x):
    if not x.ndim:
        return None
    pick, axis = draft.pick, _axis(draft, x)
    if pick.chance(0.5):
        k = pick([1, 2, 8, 0, draft.shape(x)[axis] // 2])
        both = draft.ops.topk(x, draft.size(min(k, draft.shape(x)[axis])), axis, pick.chance(0.7))
    else:
        both = draft.ops.sort(x, axis, pick.chance(0.5))
    other, kept = both[:: pick([1, -1])]
    draft.tensors.append(other)
    return kept


def scattered(draft, x):
    """A copy's indices differ, since either of two values for one place may win."""
    if not x.ndim or not (bound := draft.shape(x)[axis := _axis(draft, x)]):
        return None
    pick, ops, extents = draft.pick, draft.ops, draft.like(x)
    name = pick(["index_copy", "index_add", "scatter", "scatter_add"])
    others = [n for at, n in enumerate(draft.shape(x)) if at != axis]
    count = extents[axis] = draft.extent(others) if "add" in name else pick([1, bound, bound // 2])
    values = "index" if "add" in name else "distinct"
    shape = [count] if name.startswith("index") else extents
    if values == "distinct" and len(shape) > 1:
        index = draft.input([count], pick(INTEGERS[:2]), values=values, bound=bound)
        index = ops.broadcast(index, [at != axis for at in range(x.ndim)])
    else:
        index = draft.input(shape, pick(INTEGERS[:2]), values=values, bound=bound)
    source = draft.input(extents, x.type)
    if index.ndim > 1:
        index = ops.expand(index, source.shape())
    if pick.chance(0.4) and x.type is not DataType.Bool:
        source = ops.cast(source * 2, x.type)
    skips = {"skip_negative": pick.chance(0.5)} if name.startswith("index") else {}
    return getattr(ops, name)(x, index, source, axis, **skips)


# New tensors


def created(draft, x):
    pick, ops = draft.pick, draft.ops
    if x.ndim and pick.chance(0.3):
        made = ops.iota(x.size(-1), pick([0, 3]), pick([1, -2]), pick([*INTEGERS, *FLOATS[:2]]))
    elif x.ndim and pick.chance(0.4):
        made = ops.positions(x.shape(), _axis(draft, x))
    else:
        made = ops.full(x.shape(), draft.size(pick([1, 0, 3])), pick(TYPES))
    return made if pick.chance(0.3) else pick([ops.add, ops.mul])(x, made)


def random(draft, x):
    pick, ops = draft.pick, draft.ops
    seed, offset = draft.size(pick([1, -5, 2**40 + 3])), draft.size(pick([0, 7, 2**32 - 1]))
    if pick.chance(0.3):
        return x + ops.normal(0.5, 2, x.shape(), seed, offset, pick(FLOATS))
    if pick.chance(0.3):
        return ops.random_bits(x.shape(), seed, offset)
    return x * (ops.uniform(0, 1, x.shape(), seed, offset, pick(FLOATS)) < 0.75)


def is_small(draft, x):
    shape = [max(n, 1) for n in draft.shape(x)]
    return math.prod(shape) <= 2 * MOST_ELEMENTS and x.ndim <= _MOST_AXES


# What a manual schedule takes, and the reference can still evaluate after the rewrites.
PLAIN = [
    *[*[arithmetic] * 10, cast, cast, bitcast, choice, composite, wide_operand],
    *[*[permute, reshape] * 3, *[slice_, pad, cat, expand, gather] * 2, squeeze, triangle],
    *[*[reduction] * 4, *[centre, norm, scan] * 2, statistics, best_position, both_ways, product],
    *[subscript, subscript, flip, roll, split, stack, fp4, composite_reduction, created, random],
]
ALL = [*PLAIN, *[ordered, scattered] * 2, dependent_sum, attention, moved_scan]
ALL += [crossed, shared_operand, stacked_rows, packed_parameters, filtered]
