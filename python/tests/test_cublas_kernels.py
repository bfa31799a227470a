"""From what cuBLAS launched on an H100, the decoder and the executor give its bits."""

import json
from pathlib import Path

import pytest
from cublas_recordings import checksum, choice_of, simulated
from tenon._torch.calibration import cublas
from tenon._torch.calibration.launches import Launch

LINES = Path(__file__).with_name("cublas_recordings.jsonl").read_text().splitlines()
CALLS = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: str(call["seed"]))
def test_the_launches_give_the_bits(call):
    matmul, choice = cublas.Matmul(*call["matmul"]), choice_of(call)
    assert checksum(simulated(call, choice.plan)) == call["crc"]

    is_scaled = call["alpha"] != 1 or call["beta"] not in (0, 1)
    assert (
        checksum(simulated(call, cublas.simplified(choice.plan, matmul.k, is_scaled)))
        == call["crc"]
    )

    launches = [Launch(*launch) for launch in call["launches"]]
    assert choice.plan in (each.plan for each in cublas.candidates(matmul, launches))


def test_what_is_unknown_or_contradicts_itself_has_no_plan():
    call = next(
        each for each in CALLS if "cutlass" in each["launches"][0][0] and len(each["launches"]) > 1
    )
    first, (name, *sizes) = call["launches"]
    assert choice_of(call)
    assert not choice_of(call | {"launches": []})
    assert not choice_of(call | {"launches": [["a_new_kernel", *sizes]]})
    assert not choice_of(call | {"launches": [first, [name.replace("<32, 16", "<64, 8"), *sizes]]})
    assert not choice_of(call | {"algorithm": [1, 0]})
