"""float8 and grouped matmuls, as PyTorch programs reach them."""

import pytest
import tenon
import torch

E4M3 = torch.float8_e4m3fn


def test_a_simulated_h100_takes_row_wise_scales_and_loses_bits():
    a, b = torch.rand(16, 2048), torch.rand(16, 2048).t()
    scales = torch.ones(16, 1), torch.ones(1, 16)
    with tenon.simulate("h100") as simulation:
        a, b = a.to(E4M3), b.to(E4M3)
        promoted, fast = (
            torch._scaled_mm(a, b, *scales, out_dtype=torch.float32, use_fast_accum=is_fast)
            for is_fast in (False, True)
        )
        rowwise = torch.nn.functional.ScalingType.RowWise
        by_recipe = torch.nn.functional.scaled_mm(
            a, b, scales[0], rowwise, scales[1], rowwise, output_dtype=torch.float32
        )
    assert not simulation.uncovered and torch.equal(by_recipe, promoted)
    truth = a.double() @ b.double()
    assert (fast < promoted).all() and (promoted < truth).all()
    assert torch.allclose(promoted.double(), truth, rtol=1e-3)


@pytest.mark.parametrize("block", [tenon.portable, lambda: tenon.simulate("h100")])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_experts_run_forward_and_backward(block, dtype):
    tokens, weights, upstream = (
        torch.randint(-2, 3, shape).to(dtype) for shape in ((21, 16), (4, 8, 16), (21, 8))
    )
    leaves = tokens.requires_grad_(), weights.requires_grad_()
    ends = torch.tensor([5, 5, 18, 21], dtype=torch.int32)

    def run():
        y = torch._grouped_mm(tokens, weights.mT, ends)
        return y, *torch.autograd.grad(y, leaves, upstream)

    expected = run()
    with block() as inside:
        found = run()
    assert not inside.uncovered
    assert all(map(torch.equal, found, expected))


def test_explain_blames_the_float8_tensor_core():
    a, b, one = torch.rand(16, 512).to(E4M3), torch.rand(512, 16).to(E4M3), torch.tensor(1.0)
    arguments = {"input": a, "mat2": b, "scale_a": one, "scale_b": one, "out_dtype": "float32"}
    report = tenon.explain(tenon.Case("_scaled_mm", arguments), a="cpu", b="sim:h100")
    assert report.verdict == "rounding" and "tensor_core" in str(report)
