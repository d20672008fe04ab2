"""Finds the axes along which a large operand repeats, as a token's rotary table does for its heads.

With only a few positions on them, reading the operand again for each would add much to the traffic.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fuser.ir.algebra.conditions import Condition, at_most
from fuser.ir.fusion.values import TensorView
from fuser.lowering.cost import nominal
from fuser.lowering.schedule.lanes import Lanes
from fuser.lowering.schedule.reads import Key, Read
from fuser.lowering.schedule.space import Access, Space

_LEAST_SHARE = 1 / 12  # of the streamed bytes; a smaller operand is left to the cache


class Sharers(NamedTuple):
    keys: list[Key]
    are_few: Condition
    operands: list[TensorView]  # as they meet the tensors that have those axes


def find_sharers(space: Space, lanes: Lanes, outer: Sequence[Key]) -> Sharers | None:
    """Among the axes `outer`, for an operand that varies along the lanes and the rest of those."""
    operands: dict[tuple[Key, ...], list[Access]] = {}
    for access in lanes.spacing:
        lacking = tuple(key for key in outer if key not in access.steps)
        if access.is_input and 0 < len(lacking) < len(outer):
            operands.setdefault(lacking, []).append(access)
    if not (operands and _bytes(lanes.streams)):
        return None
    keys = max(operands, key=lambda keys: _bytes(operands[keys]))
    count = space.size(keys)
    share = _bytes(operands[keys]) * math.prod(nominal(space.size([key])) for key in keys)
    most = int(share / _bytes(lanes.streams) / _LEAST_SHARE)
    if most < 2 or (count.constant or 0) > most:
        return None
    last = dict.fromkeys(_before(space, access.read, keys) for access in operands[keys])
    return Sharers(list(keys), (at_most(2, count), at_most(count, most)), list(last))


def _before(space: Space, read: Read, keys: Sequence[Key]) -> TensorView:
    """The last tensor on the way from an input that lacks the axes `keys`."""
    while read.reader and not {*keys} & {*space.keys(read.reader.tensor)}:
        read = read.reader
    return read.tensor


def _bytes(accesses: Iterable[Access]) -> int:
    return sum(access.bytes for access in accesses)
