"""Public reports of two variants that differ, put to `compare`."""

import hashlib
from pathlib import Path

import pytest
import tenon
import torch
import two_variants as reports

H100 = "sim:h100"

# The first 12 digits of the SHA-256 of what each run returned on an H100, with PyTorch 2.11.
ON_THE_H100 = {
    reports.fused_attention: ("de963933037f", "126b28248e10"),
    reports.kv_cache: ("f8252bd60666", "f8252bd60666"),
    reports.rotary_angles_with_tf32: ("2dabb13cfe94", "2dabb13cfe94"),
    reports.rotary_table_in_half: ("75e192b7320f", "b188088e07b9"),
    reports.library_lstm: ("68f0256a5ee8", "fcf45fb421d8"),
    reports.unet_in_a_batch: ("f810bec3e3b5", "f810bec3e3b5"),
    reports.fp8_output_scale: ("4aa11493de1a", "4aa11493de1a"),
    reports.fused_rms_norm: ("664118c6991e", "0e5675b7308d"),
    reports.fused_adam: ("d4def199f663", "02645518b8c2"),
}


def digest(tensor):
    return hashlib.sha256(tensor.contiguous().view(torch.uint8).numpy()).hexdigest()[:12]


@pytest.mark.parametrize(
    ("build", "verdict", "op", "cause"),
    [
        (reports.fused_attention, "rounding", "attention", "formula"),
        (reports.rotary_table_in_half, "rounding", "mul", "dtype"),
        (reports.topk_among_ties, "rounding", "topk", "ties"),
        (reports.library_lstm, "rounding", "lstm", "tf32"),
        (reports.fused_rms_norm, "rounding", "mul", "dtype"),
        (reports.fused_adam, "rounding", "_fused_adam", "formula"),
        (reports.kv_cache, "identical", None, None),
        (reports.fp8_output_scale, "identical", None, None),
        # The bits agree here as on the H100, but by plans that are only assumed.
        (reports.unet_in_a_batch, "unknown", None, None),
        (reports.rotary_angles_with_tf32, "unknown", None, None),
    ],
)
def test_a_report_gets_its_verdict_and_the_h100s_differences(build, verdict, op, cause):
    runs = build()
    report = tenon.compare(*runs, on=H100)
    assert (report.verdict, report.first and report.first.op, report.cause) == (verdict, op, cause)
    if build in ON_THE_H100:
        with tenon.simulate("h100"):
            a, b = (run() for run in runs)
        assert (digest(a), digest(b)) == ON_THE_H100[build]
        assert report.gap.differing == (a != b).sum()


def test_calibration_settles_an_unknown_verdict():
    """tenon.calibrate made the machine file from this report, on an H100."""
    calibrated = Path(__file__).with_name("unet_in_a_batch.tenon")
    assert tenon.compare(*reports.unet_in_a_batch(), on=f"sim:{calibrated}").verdict == "identical"


def test_a_cpu_heeds_the_output_scale_that_the_gpu_ignores():
    report = tenon.compare(*reports.fp8_output_scale())
    assert (report.verdict, report.cause) == ("fault", "inputs")
    assert "`scale_result`" in str(report)


def test_the_advice_for_cudnns_lstm_is_to_turn_tf32_off():
    report = tenon.compare(*reports.library_lstm(), on=H100)
    assert report.advice.line == "torch.backends.cudnn.allow_tf32 = False"
    assert report.closer == "b"
