"""Each op here would run for many minutes, unless the signal stops it."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest
import tenon

EXACT, SIM = tenon.Context("exact"), tenon.Context("sim:h100")


@contextmanager
def pressing_ctrl_c(after=0.3, handler=signal.default_int_handler):
    """The timer counts this process's own work, so that the op has begun on a busy machine too."""
    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, after)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def huge(*shape):
    return np.broadcast_to(np.float32(0.5), shape)


SQUARE = np.zeros((8192, 8192), "f2")
ON_EXACT = tenon.tensor(SQUARE, device="exact")

LONG_OPS = {
    "exact sum of one row": lambda: tenon.sum(huge(1 << 44), context=EXACT),
    "exact norm": lambda: tenon.vector_norm(huge(2, 1 << 32), 3, 1, context=EXACT),
    "exact operator": lambda: ON_EXACT @ ON_EXACT,
    "simulated matmul": lambda: tenon.matmul(SQUARE, SQUARE, context=SIM),
    "sums on the CPU": lambda: tenon.sum(huge(1 << 20, 1 << 24), 1),
    "explain": lambda: tenon.explain(tenon.matmul, SQUARE, SQUARE, a="exact"),
}


@pytest.mark.parametrize("name", LONG_OPS)
def test_ctrl_c_stops_an_op_and_the_next_one_works(name):
    with pytest.raises(KeyboardInterrupt), pressing_ctrl_c():
        LONG_OPS[name]()
    for context in (None, EXACT, SIM):
        assert tenon.sum(np.ones(1 << 20, "f4"), context=context) == 1 << 20


@pytest.mark.parametrize("context", [EXACT, SIM])
def test_an_interrupted_op_leaves_the_tensor_given_for_its_result(context):
    out = np.full_like(SQUARE, 7)
    with pytest.raises(KeyboardInterrupt), pressing_ctrl_c():
        tenon.matmul(SQUARE, SQUARE, context=context, out=out)
    assert (out == 7).all()


def test_a_handler_that_does_not_raise_may_run_ops_in_the_middle_of_one():
    x = np.linspace(-9, 9, 1 << 16)
    expected, answers = tenon.softmax(x, 0, context=EXACT), []
    with pressing_ctrl_c(0.02, lambda *_: answers.append(tenon.sum(x[-1:], context=EXACT))):
        assert (tenon.softmax(x, 0, context=EXACT) == expected).all()
    assert answers == [9]
