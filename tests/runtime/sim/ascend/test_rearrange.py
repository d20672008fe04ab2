"""TransDataTo5HD: its values, its rules and its types. What it and Gather cost."""

import re

import numpy as np
import pytest

from fuser.errors import KernelFaultError, ToolchainError
from fuser.runtime.launch import Access
from tests.support.ascend_kernels import Kernels, load, source
from tests.support.cuda_kernels import region

BYTES = 2048  # of each tensor: 64 blocks


def kernel(code, element="float"):
    """Local a holds the input, d holds zeros and is the output, and c is fresh.

    The lists `to` and `from` start as the first 16 blocks of d and a.
    """
    return " ".join(
        f"""using T = {element}; const bool bad = n; const int block = 32 / sizeof(T);
        TPipe pipe;
        auto a = Local<T>({BYTES}), c = Local<T>({BYTES}), d = Local<T>({BYTES});
        DataCopy(a, Global<T>(p0), 64 * block); DataCopy(d, Global<T>(p1), 64 * block);
        LocalTensor<T> to[16], from[16];
        for (int i = 0; i < 16; ++i) to[i] = d[i * block], from[i] = a[i * block];
        PipeBarrier<PIPE_ALL>();
        {code};
        PipeBarrier<PIPE_ALL>();
        DataCopy(Global<T>(p2), d, 64 * block);""".split()
    )


def turn(repeats=1, target_stride=0, source_stride=0):
    parameters = f"false, false, {repeats}, {target_stride}, {source_stride}"
    return f"TransDataTo5HD(to, from, TransDataTo5HDParams({parameters}))"


def gather(count):
    offsets = "c.ReinterpretCast<uint32_t>()"
    return (
        f"Duplicate({offsets}, 0u, 512); PipeBarrier<PIPE_V>(); Gather(d, a, {offsets}, 0, {count})"
    )


TYPES = {"half": 2, "int16_t": 2, "uint16_t": 2, "float": 4, "int32_t": 4, "uint32_t": 4}
EVERY_FOURTH = "for (int i = 0; i < 16; ++i) from[i] = a[4 * i * block];"
# Each with the matrices that it transposes, from the input's blocks.
VALUES = {
    "one repeat": (turn(), lambda blocks: [blocks[:16]]),
    "no repeat": (turn(0, 16, 16), lambda blocks: []),
    "repeats": (turn(3, 16, 20), lambda blocks: [blocks[at : at + 16] for at in (0, 20, 40)]),
    "long rows": (EVERY_FOURTH + turn(4, 16, 1), lambda blocks: [blocks[at::4] for at in range(4)]),
    "a row twice": (f"from[15] = a; {turn()}", lambda blocks: [blocks[[*range(15), 0]]]),
}
LARGE = "auto e = Local<T>(256 * 512); for (int i = 0; i < 16; ++i) to[i] = e[i * block];"
RULES = {
    "source alignment": (f"from[9] = a[bad ? 4 : 8]; {turn()}", "alignment"),
    "target alignment": (f"to[15] = d[bad ? 124 : 128]; {turn()}", "alignment"),
    "unset entry": (f"if (bad) from[7] = LocalTensor<T>(); {turn()}", "queue"),
    "repeats": (LARGE + turn("bad ? 256 : 255", 16), "range: repeatTimes"),
    "target stride": (turn(0, "bad ? 65536 : 65535"), "range: dstRepStride"),
    "source stride": (turn(0, 0, "bad ? -1 : 0"), "range: srcRepStride"),
    "target stride of one repeat": (turn(1, "bad"), "range: a single repeat"),
    "source stride of one repeat": (turn(1, 0, "bad"), "range: a single repeat"),
    "source bounds": (turn(2, 16, "bad ? 49 : 48"), "bounds"),
    "target bounds": (turn(2, "bad ? 49 : 48"), "bounds"),
    "in place": (f"if (bad) for (int i = 0; i < 16; ++i) to[i] = from[i]; {turn()}", "overlap"),
    "a later source": (f"to[0] = a[(bad ? 31 : 32) * block]; {turn(2, 16, 16)}", "overlap"),
    "a target twice": (f"to[3] = d[bad ? 0 : 128]; {turn()}", "overlap: two targets"),
    "repeats that meet": (turn(2, "bad ? 15 : 16"), "overlap: two targets"),
    "read too early": (f"Abs(a, a, 8); if (!bad) PipeBarrier<PIPE_V>(); {turn()}", "hazard"),
    "used too early": (f"{turn()}; if (!bad) PipeBarrier<PIPE_V>(); Abs(c, d, 8)", "hazard"),
    "poison": (f"if (bad) from[5] = c; {turn()}", "poison: .* offset 5 of 'y'"),
}
COSTS = {  # a call, the same with no work, and the cycles between them
    "turn": ("half", turn(4, 16, 16), turn(0), 4 * 512 // 256),
    "gather 16 bits": ("half", gather(512), gather(0), 4 * 26),
    "gather 32 bits": ("float", gather(512), gather(0), 8 * 13),
}


@pytest.fixture(scope="module")
def run():
    bodies = [kernel(code, element) for code, _ in VALUES.values() for element in TYPES]
    bodies += [kernel(code) for code, _ in RULES.values()]
    bodies += [kernel(code, element) for element, *codes, _ in COSTS.values() for code in codes]
    kernels = Kernels(bodies)

    def run(code, element="float", bad=False):
        x = np.arange(1, BYTES // TYPES[element] + 1, dtype=f"u{TYPES[element]}")
        zeros, y = np.zeros_like(x), np.zeros_like(x)
        regions = [region("x", x, Access.INPUT), region("zeros", zeros, Access.INPUT)]
        regions.append(region("y", y, Access.OUTPUT))
        return x, y, kernels.run(kernel(code, element), regions, bad)

    return run


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("name", VALUES)
def test_values(run, name, element):
    code, matrices = VALUES[name]
    x, y, _ = run(code, element)
    expected = [value for matrix in matrices(x.reshape(64, -1)) for value in matrix.T.ravel()]
    assert y.tolist() == expected + [0] * (y.size - len(expected))


@pytest.mark.parametrize("rule", RULES)
def test_rule(run, rule):
    code, message = RULES[rule]
    run(code)
    with pytest.raises(KernelFaultError, match=message):
        run(code, bad=True)


@pytest.mark.parametrize("name", COSTS)
def test_cost(run, name):
    element, *codes, cycles = COSTS[name]
    busy, idle = (run(code, element)[2].busy_cycles["V"] for code in codes)
    assert busy - idle == cycles


def test_the_scalar_unit_sets_up_each_address(run):
    with_lists, without = (run(code, "half")[2].busy_cycles["S"] for code in (turn(0), gather(0)))
    assert with_lists - without >= 32 - 2  # the other has two more instructions


def test_other_types_fail_to_compile():
    wrong = [kernel(turn(), element) for element in ("bfloat16_t", "int64_t", "uint8_t")]
    text = source([kernel(turn()), *wrong])
    with pytest.raises(ToolchainError) as caught:
        load({"calls.asc": text})
    lines = [line.strip() for line in text.splitlines()]
    blamed = {lines[int(n) - 1] for n in re.findall(r"calls\.asc:(\d+):\d", str(caught.value))}
    assert blamed == set(wrong)
