"""A block's promises hold while its calls go past the dispatch mode."""

import pytest
import tenon
import torch
from tenon._torch.blocks import takeover
from tenon._torch.interception.aten import Interception
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

PORTABLE = tenon.Context(profile="portable")


class Spy(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.append(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


class Lazy(torch.Tensor):
    """It stands for `transform(inner)`, and computes that for any op, even a view."""

    @staticmethod
    def __new__(cls, inner, transform):
        lazy = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        lazy.compute = lambda: transform(inner)
        return lazy

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return function(*tree_map_only(cls, lambda x: x.compute(), args), **(kwargs or {}))


@pytest.fixture
def mode_calls(monkeypatch):
    calls, dispatch = [], Interception.__torch_dispatch__

    def noted(self, function, *rest):
        calls.append(function)
        return dispatch(self, function, *rest)

    monkeypatch.setattr(Interception, "__torch_dispatch__", noted)
    return calls


def keys():
    return torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()


@pytest.mark.skipif(not torch.__version__.startswith("2.11"), reason="the key may be in use")
def test_the_mode_is_bypassed_again_after_whatever_has_called_it(mode_calls):
    x = torch.rand(4, 4)
    with tenon.portable():
        for disturb in (x.detach, lambda: str(x), x.bernoulli, lambda: Lazy(x, torch.exp).t()):
            disturb()
            x.exp()
            with Spy(), tenon.portable():
                x.exp()
            mode_calls.clear()
            torch.cat([x.t()[1:] * 2, x]).sum()
            assert not mode_calls


def test_the_threads_keys_are_put_back():
    before = repr(keys())
    with pytest.raises(tenon.Error), tenon.portable():
        torch.ones(2).detach().digamma()
    assert repr(keys()) == before


@pytest.mark.parametrize("use", [torch.t, lambda x: torch.cat([x, x]), torch.neg])
def test_a_subclass_cannot_compute_unseen(use):
    x = torch.randn(50, 50)
    with tenon.portable():
        assert torch.equal(use(Lazy(x, torch.sin)), use(tenon.sin(x, context=PORTABLE)))
        with pytest.raises(tenon.Error, match="make digamma portable"):
            use(Lazy(x, torch.digamma))
    assert not torch.equal(x.sin(), tenon.sin(x, context=PORTABLE))


def test_other_modes_see_what_they_would_without_it():
    x = torch.randn(50, 50)
    with tenon.portable(), Spy() as inner:
        result = x.t().sin()
    assert inner.seen == ["t", "sin"]
    assert torch.equal(result, tenon.sin(x.t(), context=PORTABLE))
    with Spy() as outer, tenon.portable():
        x.t().sin()
    assert outer.seen == ["t"]


@pytest.mark.parametrize("is_defined_inside", [False, True])
def test_an_op_that_is_defined_later_is_refused_or_counted(is_defined_inside):
    name, x = f"tenon_tests::halve_{int(is_defined_inside)}", torch.ones(2)

    def define():
        return torch.library.custom_op(name, mutates_args=(), schema="(Tensor x) -> Tensor")(
            lambda x: x / 2
        )

    with tenon.portable():
        halve = define() if is_defined_inside else None
    halve = halve or define()
    with tenon.portable(), pytest.raises(tenon.Error, match="cannot make halve"):
        halve(x)
    with pytest.warns(UserWarning, match="halve"), tenon.portable(strict=False):
        assert halve(x).tolist() == [0.5, 0.5]


def test_an_op_can_be_called_in_the_block_that_defines_it():
    with pytest.warns(UserWarning, match="third"), tenon.portable(strict=False):
        third = torch.library.custom_op(
            "tenon_tests::third", mutates_args=(), schema="(Tensor x) -> Tensor"
        )(lambda x: x / 3)
        assert third(torch.tensor([6.0])).item() == 2


def test_derivatives_take_the_same_parts(monkeypatch):
    """Without a mode on the stack, PyTorch would differentiate a product by dividing."""

    def gradients():
        with tenon.portable():
            return torch.autograd.grad(x.prod(1).sum() + x.max(), x)[0]

    x = (torch.rand(20, 20) + 0.5).requires_grad_()
    bypassed = gradients()
    monkeypatch.setattr(takeover, "bypassing", torch.enable_grad)
    assert torch.equal(bypassed, gradients())
