"""The programs that from_python.py names, which both sides run. Tenon's has `ours` set."""

import copy
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import tenon
import torch
from contender import Contender, digest_step, wall_seconds
from tenon._op import OPS
from workloads import Workload

PASSES = 3
CALLS = 200
DECODING_STEPS = 4


@dataclass
class Program:
    work: Callable[[], Any]
    """It returns its result."""
    calls: int = 1
    """That are queued before the device is waited for."""
    steps: int = 1
    """That one call makes. The time is given for one of them."""


class Eager(Contender):
    ours = False

    def describe(self) -> str:
        return f"PyTorch {torch.__version__}"

    def prepare(self, workload: Workload) -> list[float]:
        arguments = dict(workload.arguments)
        make: Callable[..., Program] = globals()[str(arguments.pop("program"))]
        torch.cuda.set_device(torch.device(self.setup.device).index or 0)
        torch.set_grad_enabled(False)
        torch.manual_seed(0)
        self.program = make(self.ours, **arguments)
        result = self.program.work().detach()
        torch.cuda.empty_cache()
        return list(result.flatten()[:: digest_step(result.numel())].double().tolist())

    def take_turn(self) -> list[float]:
        work, calls = self.program.work, self.program.calls
        passes = [
            wall_seconds(work, calls) + wall_seconds(torch.cuda.synchronize) / calls
            for _ in range(1 + PASSES)
        ]
        torch.cuda.empty_cache()  # a training step's activations would crowd the other side out
        return [statistics.median(passes[1:]) / self.program.steps]


class Tenon(Eager):
    """This times the installed package, and not the build."""

    ours = True

    def describe(self) -> str:
        return f"Tenon {tenon.__version__}, from {tenon.__path__[0]}"


def add(ours: bool) -> Program:
    x = torch.randn(16, device="cuda")
    return Program(partial(OPS["add"] if ours else torch.add, x, x), CALLS)


def linear(ours: bool, rows: int, inputs: int, outputs: int) -> Program:
    shapes = (rows, inputs), (outputs, inputs), (outputs,)
    operands = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes)
    return Program(partial(OPS["linear"] if ours else torch.nn.functional.linear, *operands), CALLS)


def block(ours: bool) -> AbstractContextManager[Any]:
    return tenon.invariant() if ours else nullcontext()


@cache
def llama() -> Any:
    """The shape of Llama-3.2-1B, with random weights."""
    from transformers import AutoModelForCausalLM, LlamaConfig

    shape: dict[str, Any] = {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128_256,
        "tie_word_embeddings": True,
    }
    build: Any = AutoModelForCausalLM.from_config
    with torch.random.fork_rng(), torch.device("cuda"):
        torch.manual_seed(0)
        return build(LlamaConfig(**shape), dtype=torch.bfloat16).eval()


def tokens(batch: int, length: int) -> Any:
    return torch.randint(llama().config.vocab_size, (batch, length), device="cuda")


def prompt(ours: bool, batch: int, length: int) -> Program:
    ids = tokens(batch, length)

    def work() -> Any:
        with block(ours):
            return llama()(ids).logits

    return Program(work)


def decoding(ours: bool, batch: int, length: int) -> Program:
    """Each pass repeats the same lengths, so PyTorch need not plan cuDNN's attention again."""
    model, ids = llama(), tokens(batch, length + DECODING_STEPS)
    with block(ours):
        past = model(ids, logits_to_keep=1).past_key_values

    def work() -> Any:
        past.crop(-DECODING_STEPS)
        with block(ours):
            for step in ids[:, length:].split(1, dim=1):
                logits = model(step, past_key_values=past).logits
        return logits

    return Program(work, steps=DECODING_STEPS)


def graph(ours: bool, batch: int, length: int) -> Program:
    model, ids = llama(), tokens(batch, length + 1)
    recording = torch.cuda.CUDAGraph()
    with block(ours):
        past = model(ids[:, :length], logits_to_keep=1).past_key_values
        kept = [(layer.keys, layer.values) for layer in past.layers]  # which the graph reads
        step = partial(model, ids[:, length:], past_key_values=past)
        step()
        for layer, tensors in zip(past.layers, kept, strict=True):
            layer.keys, layer.values = tensors
        with torch.cuda.graph(recording):
            logits = step().logits

    def work(inputs: object = (ids, kept)) -> Any:
        recording.replay()
        return logits

    return Program(work, calls=DECODING_STEPS)


def training(ours: bool, batch: int, length: int, fused: bool) -> Program:
    model, ids = copy.deepcopy(llama()).train(), tokens(batch, length)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=fused or None)

    def work() -> Any:
        with torch.enable_grad(), block(ours):
            model(ids, labels=ids).loss.backward()
            optimizer.step()
        gradient = model.model.layers[0].self_attn.v_proj.weight.grad
        optimizer.zero_grad()
        return gradient

    return Program(work)


def attention_gradients(ours: bool, shape: tuple[int, ...]) -> Program:
    """PyTorch's backward op has the output and the log-sum-exp that its forward op saved."""
    slope, *inputs = torch.randn(4, *shape, device="cuda", dtype=torch.bfloat16)
    op: Callable[..., Any] = OPS["scaled_dot_product_attention_backward"]
    if ours:
        op = partial(op, slope, *inputs, is_causal=True)
    else:
        leaves = [x.detach().requires_grad_() for x in inputs]
        with torch.enable_grad():
            output = torch.nn.functional.scaled_dot_product_attention(*leaves, is_causal=True)
        op = partial(torch.autograd.grad, output, leaves, slope, retain_graph=True)
    return Program(lambda: op()[0], calls=10)
