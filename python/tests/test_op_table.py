"""The facts that each op states about ATen, checked against PyTorch."""

import pytest
import torch
from tenon._op import OPS
from tenon._torch.interception.counterparts import COUNTERPARTS, Cast, counterparts_in

aten = torch.ops.aten


def overloads_of(name):
    packet = getattr(aten, name)
    return [getattr(packet, overload) for overload in packet.overloads()]


def test_no_two_ops_claim_one_aten_op():
    claimed = [name for op in OPS.values() for name, _ in counterparts_in(op)]
    assert sorted(claimed) == sorted(COUNTERPARTS)


def test_an_op_that_aten_has_by_name_says_so():
    unclaimed = {name for name in OPS if hasattr(aten, name)} - set(COUNTERPARTS)
    assert unclaimed == {"uniform", "normal"}  # ATen's draw other numbers


@pytest.mark.parametrize("name", COUNTERPARTS)
def test_renames_lead_from_atens_arguments_to_the_ops(name):
    counterpart = COUNTERPARTS[name]
    theirs = {argument.name for op in overloads_of(name) for argument in op._schema.arguments}
    assert set(counterpart.renames) <= theirs
    assert set(counterpart.renames.values()) <= {"", *counterpart.op.kinds}


@pytest.mark.parametrize("device", ["CPU", "CUDA"])
def test_autocast_applies_to_the_ops_that_pytorch_registers_it_for(device):
    registered = set(torch._C._dispatch_get_registrations_for_dispatch_key(f"Autocast{device}"))
    stated, found = set(), set()
    for name, counterpart in COUNTERPARTS.items():
        if getattr(counterpart, f"cast_on_{device.lower()}") != Cast.NEVER:
            stated.add(counterpart.op.__name__)
        if any(op.name() in registered for op in overloads_of(name)):
            found.add(counterpart.op.__name__)
    # These go to the widest input's dtype: as they do without autocast, or in place of a refusal.
    promoting = {"cat", "addcmul", "addcdiv", "atan2", "index_copy", "index_put", "scatter_add"}
    # These are cast in the ops that PyTorch calls for them.
    recurrent = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
    if device == "CUDA":
        stated.remove("cross_entropy")  # cast in the nll_loss that PyTorch calls for it
    assert stated - recurrent == found - promoting
