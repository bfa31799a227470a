"""A label holds only for the PyTorch, the libraries and the flags that it was recorded with."""

import json
import subprocess
import sys

import pytest
import tenon
import torch
import torch.nn.functional as F  # noqa: N812
from tenon._side import FLAGS
from tenon._torch.execution.flags import current_flags, pytorch_set_to
from torch import nn

backends = torch.backends
matmul, cudnn = backends.cuda.matmul, backends.cudnn


def label_of(op, *args, device=None, **settings):
    kernels = []
    op(*args, context=tenon.Context(device, tracer=kernels.append, **settings))
    return kernels[-1].fidelity


def simulated_labels(function, *args):
    with tenon.simulate() as simulation:
        function(*args)
    return set(simulation.fidelity)


@pytest.mark.parametrize("version", ["2.11.1", "2.11.0a0+git1234", "2.16.0+cu130"])
def test_nothing_is_verified_under_another_pytorch(monkeypatch, version):
    x = torch.randn(8, 64)
    assert label_of(tenon.sum, x, profile="torch") == "verified"
    monkeypatch.setattr(torch, "__version__", version)
    assert label_of(tenon.sum, x, profile="torch") == "assumed"
    assert label_of(tenon.sum, x, device="sim:h100") == "assumed"
    assert simulated_labels(torch.sum, x) == {"assumed"}
    assert "verified" not in str(tenon.explain(torch.sum, x))


def test_an_arm_pytorch_is_not_imitated(monkeypatch):
    x = torch.randn(8, 64)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert label_of(tenon.sum, x, profile="torch") == "approximate"
    assert label_of(tenon.sum, x, profile="torch", isa="avx2") == "verified"
    assert label_of(tenon.sum, x, device="sim:h100") == "verified"


def test_a_recording_remembers_which_pytorch_made_it(monkeypatch, tmp_path):
    def label_read_back(folder):
        step = tenon.explain(folder).ops[0]
        case = tenon.Case.load(folder / f"{step.index:05}.case.safetensors")
        return case.explain().as_dict()["b"]["fidelity"]

    model, x = nn.LayerNorm(64), torch.randn(8, 64)
    tenon.record(model, x, tmp_path / "same", b="sim:h100")
    with monkeypatch.context() as patch:
        patch.setattr(torch, "__version__", "2.16.0")
        cudnn.benchmark = True
        tenon.record(model, x, tmp_path / "other", b="sim:h100")
        assert label_read_back(tmp_path / "same") == "verified"
    assert label_read_back(tmp_path / "other") == "assumed"
    machine = json.loads((tmp_path / "other" / "recording.json").read_text())["machine"]
    assert machine["cudnn_benchmark"] is True


def test_an_unsupported_pytorch_is_refused_clearly():
    program = """
import torch, tenon
torch.__version__ = "2.8.0+cu128"
kernels = []
tenon.sum(torch.ones(3), context=tenon.Context("sim:h100", tracer=kernels.append))
print(kernels[0].fidelity)
tenon.simulate()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "assumed\n"
    assert "Tenon works with PyTorch 2.11 to" in run.stderr
    assert "this is 2.8.0+cu128" in run.stderr


@pytest.mark.parametrize(
    ("line", "changed"),
    [
        ("matmul.allow_fp16_accumulation = True", {"fp16_accumulation": True}),
        ("cudnn.benchmark = True", {"cudnn_benchmark": True}),
        ("cudnn.deterministic = True", {"deterministic": True}),
        ("torch.set_flush_denormal(True)", {"flush_denormal": True}),
        ("backends.fp32_precision = 'tf32'", {"matmul_tf32": True}),
        ("cudnn.allow_tf32 = False", {"conv_tf32": False}),
        (
            "matmul.allow_fp16_reduced_precision_reduction = False, False",
            {"reduced_precision_reduction": False, "split_k": False},
        ),
    ],
)
def test_flags_are_read(line, changed):
    before = current_flags()
    exec(line)
    assert changed.items() <= current_flags().items() - before.items()


@pytest.mark.parametrize(
    ("variable", "value", "changed"),
    [
        ("CUBLAS_WORKSPACE_CONFIG", ":4096:8", {}),
        ("CUBLAS_WORKSPACE_CONFIG", ":16:8", {"other_cublas": True}),
        ("CUBLASLT_WORKSPACE_SIZE", "1", {"other_cublas": True}),
        ("TORCH_CUDNN_V8_API_DISABLED", "1", {"other_cudnn": True}),
        (
            "NVIDIA_TF32_OVERRIDE",
            "0",
            {"conv_tf32": False, "other_cublas": True, "other_cudnn": True},
        ),
    ],
)
def test_variables_are_read(monkeypatch, variable, value, changed):
    before = current_flags()
    monkeypatch.setenv(variable, value)
    assert current_flags() == before | changed


def test_a_flag_lowers_only_the_calls_that_it_touches():
    image, weight, x = torch.randn(1, 8, 6, 6), torch.randn(4, 8, 3, 3), torch.randn(8, 8)
    cudnn.benchmark = matmul.allow_fp16_accumulation = True
    assert simulated_labels(F.conv2d, image, weight) == {"approximate"}
    assert label_of(tenon.matmul, x.half(), x.half(), device="sim:h100") == "approximate"
    assert label_of(tenon.matmul, x, x, device="sim:h100") == "assumed"
    torch.set_flush_denormal(True)
    assert label_of(tenon.sum, x, profile="torch") == "assumed"
    assert label_of(tenon.sum, x, device="sim:h100") == "verified"


def test_a_context_imitates_the_threads_that_pytorch_has():
    x = torch.randn(200_000)
    for threads in (1, 3):
        torch.set_num_threads(threads)
        assert tenon.sum(x, context=tenon.Context(profile="torch")) == x.sum()
    assert tenon.Context(profile="torch", threads=5).settings["threads"] == "5"


def test_a_case_file_holds_every_flag(tmp_path):
    flags = {name: tenon.Context().settings[name] == "false" for name in FLAGS}
    with pytest.raises(tenon.Error, match="attention: expected one of"):
        tenon.Case("sum", {"input": torch.ones(3)}, flags).save(tmp_path / "case.safetensors")
    flags["attention"] = "flash"
    tenon.Case("sum", {"input": torch.ones(3)}, flags).save(tmp_path / "case.safetensors")
    assert tenon.Case.load(tmp_path / "case.safetensors").settings == flags


def tf32_state():
    """All that either API tells, also after each parent flag has changed."""

    def readings():
        for read in (
            lambda: (matmul.fp32_precision, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision),
            lambda: matmul.allow_tf32,
            lambda: cudnn.allow_tf32,
            torch.get_float32_matmul_precision,
        ):
            try:
                yield read()
            except RuntimeError:
                yield "mixed"

    generic, state = backends.fp32_precision, [*readings()]
    for backends.fp32_precision in ("ieee", "tf32", generic):
        state += readings()
    return state


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "pass",
        "matmul.allow_tf32 = True; cudnn.allow_tf32 = False",
        "torch.set_float32_matmul_precision('medium')",
        "backends.fp32_precision = 'tf32'",
        "matmul.allow_tf32 = True; matmul.fp32_precision = cudnn.conv.fp32_precision = 'ieee'",
        "cudnn.allow_tf32 = False; cudnn.fp32_precision = 'tf32'",
    ],
)
def test_tf32_is_set_in_both_apis_and_put_back(line, wanted):
    exec(line)
    before = tf32_state()
    with pytorch_set_to({"matmul_tf32": wanted, "conv_tf32": wanted}):
        assert matmul.allow_tf32 == cudnn.allow_tf32 == wanted
        assert (matmul.fp32_precision == "tf32") == (cudnn.conv.fp32_precision == "tf32") == wanted
    assert tf32_state() == before


def test_the_other_flags_are_set_and_put_back_after_an_error():
    matmul.allow_bf16_reduced_precision_reduction = False, False
    before = current_flags(torch.float16), current_flags(torch.bfloat16)
    wanted = {"fp16_accumulation": True, "cudnn_benchmark": True, "deterministic": True}
    wanted |= {"flush_denormal": True, "cudnn": False, "split_k": False}
    with pytest.raises(ZeroDivisionError), pytorch_set_to(wanted):
        assert wanted.items() <= current_flags().items()
        raise ZeroDivisionError
    assert (current_flags(torch.float16), current_flags(torch.bfloat16)) == before


def test_float16_accumulation_errs_as_one_rounding_for_each_instruction_does():
    a, b = torch.randn(16, 2048).half(), torch.randn(2048, 32).half()
    truth, stepwise = a.double() @ b.double(), torch.zeros(16, 32).half()
    for k in range(0, 2048, 16):
        stepwise = (stepwise + a[:, k : k + 16].double() @ b[k : k + 16].double()).half()
    simulated = tenon.matmul(a, b, context=tenon.Context("sim:h100", fp16_accumulation=True))
    assert 0.7 < (simulated - truth).norm() / (stepwise - truth).norm() < 1.4


def test_labels_name_the_version_of_pytorch():
    x = torch.randn(8, 64)
    assert "verified: PyTorch's bits, as of version 2.11.0" in str(tenon.explain(torch.sum, x))
    assert "1 verified, as of PyTorch 2.11.0" in str(tenon.explain(nn.LayerNorm(64), x))


def test_a_loss_with_logits_is_summed_in_its_targets_layout():
    torch.manual_seed(0)
    context = tenon.Context("cpu", profile="torch")
    for _ in range(10):
        logits, target = torch.randn(3, 180).t(), torch.rand(180, 3)
        terms = tenon.binary_cross_entropy_with_logits(logits, target, reduction="none")
        assert terms.stride() == target.stride()
        total = tenon.binary_cross_entropy_with_logits(logits, target, context=context)
        assert total == torch.nn.functional.binary_cross_entropy_with_logits(logits, target)
