from dataclasses import replace

import pytest

from fuser.ir.algebra.conditions import at_most, equal, less
from fuser.ir.algebra.index import ZERO, as_index
from fuser.ir.kernel import nodes as kir
from fuser.lowering.cuda.passes.hoist_values import hoist_values
from tests.support.kernel_ir import (
    M,
    N,
    X,
    Y,
    assert_body,
    at,
    compute,
    i,
    j,
    kernel_of,
    loop,
    run_pass,
    temporary,
    variable,
    when,
)

a, b, s = temporary("a"), temporary("b"), variable("s")
FOUR, STEP = (as_index(4),), (as_index(1),)
vector = kir.Slice(kir.Buffer("v", X.dtype, size=FOUR[0], is_temporary=True), ZERO, FOUR, STEP)
load, store = (
    kir.Copy(vector, kir.Slice(X, ZERO, FOUR, STEP)),
    kir.Copy(kir.Slice(Y, i * 4, FOUR, STEP), vector),
)


def test_each_value_goes_to_the_outermost_loop_in_which_it_is_constant():
    inner = loop(j, 4, compute("exp", a, s), kir.Copy(b, at(X, i)), compute("add", at(Y, j), a, b))
    assert_body(
        run_pass(hoist_values, kernel_of(loop(i, M, inner))),
        """
        a = exp(s)
        for i < M:
          b <- x[i]
          for j < 4:
            y[j] = add(a, b)
        """,
    )


def test_a_single_load_leaves_only_a_loop_that_surely_runs():
    load, store = kir.Copy(a, at(X, 0)), kir.Copy(at(Y, i), a)
    kernel = kernel_of(loop(i, N, load, store))
    assert run_pass(hoist_values, kernel).body == kernel.body
    assert run_pass(hoist_values, kernel, at_most(1, N)).body == (load, loop(i, N, store))


def test_a_vector_leaves_a_loop_on_condition_that_it_runs():
    kernel = run_pass(hoist_values, kernel_of(loop(i, N, load, store)))
    assert kernel.body == (replace(load, when=(less(0, N),)), loop(i, N, store))


def test_a_vector_takes_along_the_guard_of_the_first_turn():
    kernel = run_pass(hoist_values, kernel_of(loop(i, 4, when([less(i + M, N)], load, store))))
    rest = loop(i, 4, when([less(i + M, N)], store))
    assert kernel.body == (replace(load, when=(less(M, N),)), rest)


@pytest.mark.parametrize("guard", [less(N, i), equal(i, N), less(i % 2, N)])
def test_arithmetic_leaves_a_guard_that_only_a_later_turn_may_pass_but_a_load_does_not(guard):
    body = compute("exp", a, s), load, store
    kernel = run_pass(hoist_values, kernel_of(loop(i, 4, when([guard], *body))))
    assert kernel.body == (body[0], loop(i, 4, when([guard], *body[1:])))


def test_what_reads_an_accumulator_stays():
    kernel = kernel_of(loop(i, 4, compute("exp", a, s), compute("add", s, s, a)))
    assert run_pass(hoist_values, kernel).body == kernel.body
