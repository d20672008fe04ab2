"""Calls that Atlas A2 lacks must not compile."""

import re

import pytest

from fuser.errors import ToolchainError
from tests.support.ascend_kernels import load, source

SETUP = (
    "LocalTensor<float> f; LocalTensor<half> h; LocalTensor<bfloat16_t> bf; LocalTensor<int8_t> i8;"
    "LocalTensor<uint8_t> u8; LocalTensor<int16_t> i16; LocalTensor<int32_t> i32;"
    "LocalTensor<uint32_t> u32; LocalTensor<int64_t> i64; GlobalTensor<float> g;"
)
PICK = "SELMODE::VSEL_TENSOR_TENSOR_MODE"
# A statement, what may stand in it, and what may not.
CALLS = [
    ("Add({0}, {0}, {0}, 8)", "i16", ["bf", "i8", "i64", "u32"]),
    ("Add(f, f, {}, 8)", "f", ["h", "1.0f", "g"]),
    ("Div({0}, {0}, {0}, 8)", "h", ["i32"]),
    ("FusedMulAdd({0}, {0}, {0}, 8)", "h", ["i32"]),
    ("MulAddDst({0}, {0}, {0}, 8)", "h", ["i32"]),
    ("Abs({0}, {0}, 8)", "h", ["i32"]),
    ("Exp({0}, {0}, 64, 1, {{1, 1, 8, 8}})", "f", ["bf"]),
    ("Relu({0}, {0}, 8)", "i32", ["i16"]),
    ("And({0}, {0}, {0}, 8)", "i16", ["i32", "u8"]),
    ("ShiftLeft({0}, {0}, {0}.GetValue(0), 8)", "u32", ["i64", "f"]),
    ("Adds(f, f, {}, 8)", "1.0f", ["1", "1.0"]),
    ("{}(f, f, 1.0f, 8)", "Muls", ["Subs", "Divs"]),
    ("Cast({}, RoundMode::CAST_NONE, 8)", "h, i8", ["f, i8", "bf, h", "h, i32", "i32, i16"]),
    ("Compare({}, CMPMODE::EQ, 64)", "u8, i32, i32", ["u8, i16, i16", "f, f, f"]),
    ("{}(u8, f, 0.0f, CMPMODE::LT, 64)", "CompareScalar", ["Compares"]),
    (f"Select({{0}}, u8, {{0}}, {{0}}, {PICK}, 8)", "h", ["i32", "bf"]),
    ("Duplicate({0}, {0}.GetValue(0), 8)", "bf", ["u8", "i64"]),
    ("Brcb({0}, {0}, 1, {{1, 8}})", "u32", ["i64"]),
    ("Gather(f, f, {}, 0, 8)", "u32", ["i32"]),
    ("Copy(f, f, {})", "64, 1, {1, 1, 8, 8}", ["64"]),
    ("CreateVecIndex({0}, {0}.GetValue(0), 8)", "i32", ["u32"]),
    ("WholeReduceSum({0}, {0}, 8, 1, 1, 1, 8)", "h", ["i32"]),
    ("BlockReduceMax({0}, {0}, 1, 8, 1, 1, 8)", "f", ["bf"]),
    ("Tanh({}, 8)", "f, f, u8", ["f, f, f", "bf, bf, u8"]),
    ("DataCopy({}, g, 8)", "f", ["h", "g"]),
    ("DataCopyPad(f, g, DataCopyExtParams(){})", ", DataCopyPadExtParams<float>()", [""]),
    ("Abs(f, f, 8, 1, {{1, 1, 8, {}}})", "uint8_t(n)", ["n", "256"]),
    ("DataCopyExtParams rows{{1, {}, 0, 0, 0}}", "uint32_t(n)", ["n"]),
    ("PipeBarrier<{}>()", "PIPE_V", ["PIPE_S"]),
    ("float x = f.GetValue(0) * {}", "0.1f", ["0.1"]),
    ("auto x = {}", "float(h.GetValue(0))", ["h.GetValue(0) * h.GetValue(1)"]),
    ("auto x = {}(bf.GetValue(0))", "ToFloat", ["float"]),
    ("{}.SetValue(0, 1.0f)", "f", ["g"]),
]
BODIES = [SETUP + call.format(good) + ";" for call, good, _ in CALLS]


def test_wrong_calls_fail_to_compile_and_their_twins_do_not():
    wrong = [SETUP + call.format(bad) + ";" for call, _, bads in CALLS for bad in bads]
    text = source(BODIES + wrong)
    with pytest.raises(ToolchainError) as caught:
        load({"calls.asc": text})
    lines = [line.strip() for line in text.splitlines()]
    blamed = {lines[int(n) - 1] for n in re.findall(r"calls\.asc:(\d+):\d", str(caught.value))}
    assert blamed == set(wrong)


@pytest.mark.parametrize(
    ("parameter", "start", "message"),
    [
        ("int x", "kernel(0)", "FUSER_LAUNCH"),
        ("Big x", "FUSER_LAUNCH(kernel, 1, nullptr, Big())", "32,768"),
        ("Built x", "FUSER_LAUNCH(kernel, 1, nullptr, Built())", "POD"),
    ],
)
def test_wrong_launches_fail_to_compile(parameter, start, message):
    text = f"""
    #include "fuser_launch.h"
    struct Big {{ char bytes[32769]; }};
    struct Built {{ Built() {{}} }};
    extern "C" __global__ __vector__ void kernel({parameter}) {{}}
    void launch() {{ {start}; }}"""
    with pytest.raises(ToolchainError, match=message):
        load({"launch.asc": text})
