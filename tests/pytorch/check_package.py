"""Measures the Python package on ResNet-18, distilgpt2 and all-MiniLM-L6-v2.

Needs the package, timm and transformers. With a GPU it also holds the simulator, the advice and
the portable profile to the real thing. --random-weights does without the model hub.
"""

import argparse
import copy
import sys
import tempfile
import time

import tenon
import timm
import torch
import transformers as hf

HAS_GPU = torch.cuda.is_available()
EAGER = {"attn_implementation": "eager"}


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        output = self.model(x)
        return output if torch.is_tensor(output) else output[0]


def models(random_weights):
    """Each with a batch of 16."""
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=not random_weights)
    if random_weights:
        gpt2 = hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=6, **EAGER))
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        minilm = hf.BertModel(hf.BertConfig(**sizes, **EAGER))
    else:
        gpt2 = hf.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", **EAGER)
        minilm = hf.BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", **EAGER)
    tokens = torch.randint(1000, 30000, (16, 16))
    yield "ResNet-18", resnet.eval(), torch.randn(16, 3, 224, 224)
    yield "distilgpt2", FirstOutput(gpt2).eval(), tokens
    yield "all-MiniLM-L6-v2", FirstOutput(minilm).eval(), tokens


def on_gpu(model, x):
    return copy.deepcopy(model).cuda()(x.cuda()).cpu()


def same_bits(a, b):
    return torch.equal(a.contiguous().view(torch.uint8), b.contiguous().view(torch.uint8))


def check_portable(model, batch):
    with tenon.portable() as run:
        together = model(batch)
        checks = {"batch 1 and 16": same_bits(model(batch[5:6]), together[5:6])}
        if HAS_GPU:
            checks["CPU and GPU"] = same_bits(on_gpu(model, batch), together)
    print(f"  portable, same bits: {checks}; left to PyTorch: {dict(run.uncovered)}")
    return all(checks.values())


def check_report(model, x):
    start = time.perf_counter()
    report = tenon.explain(model, x)
    seconds, advice = time.perf_counter() - start, report.advice
    print(f"  report in {seconds:.1f} s, {report.coverage:.1%} covered, cause {report.cause}")
    if advice:
        print(f"  {advice.line}: {report.gap.relative:.1e} -> {advice.gap.relative:.1e}")
    if HAS_GPU:
        real = tenon.explain(model, x, b="cuda")
        trials = "; ".join(f"{line}: {gap.relative:.1e}" for line, gap in real.trials)
        print(f"  on the GPU: cause {real.cause}, gap {real.gap.relative:.1e}; {trials}")


def check_simulator(model, x):
    """Each call on the simulator, from the inputs that it had on the GPU."""
    with tempfile.TemporaryDirectory() as scratch:
        tenon.record(model, x, f"{scratch}/run")
        steps = tenon.explain(f"{scratch}/run", a="sim:h100").ops
        others = [step for step in steps if not step.added or step.added.differing]
        print(f"  simulated: {len(steps) - len(others)} of {len(steps)} calls have the GPU's bits")
        if others:
            print(f"  the first that has not: {others[0].op} in {others[0].place}")
            print(others[0].explain() if others[0].covered else "  Tenon lacks it.")


def check_block(dtype):
    block = hf.models.gpt2.modeling_gpt2.GPT2Block(hf.GPT2Config(**EAGER), layer_idx=0)
    block, x = FirstOutput(block).eval().to(dtype), torch.randn(2, 128, 768).to(dtype)
    with tenon.simulate("h100"):
        simulated = block(x)
    print(f"A GPT-2 block in {dtype}, same bits: {same_bits(simulated, on_gpu(block, x))}")
    check_simulator(block, x)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random-weights", action="store_true")
    torch.manual_seed(0)
    is_portable = True
    for name, model, batch in models(parser.parse_args().random_weights):
        print(name)
        is_portable &= check_portable(model, batch)
        check_report(model, batch[:1])
        if HAS_GPU:
            check_simulator(model, batch[:1])
    for dtype in (torch.bfloat16, torch.float16) if HAS_GPU else ():
        check_block(dtype)
    return int(not is_portable)


if __name__ == "__main__":
    sys.exit(main())
