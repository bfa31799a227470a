"""The examples' networks in PyTorch, op for op."""

import importlib
from collections.abc import Callable, Mapping

import torch
from llama import Run
from networks import GPT2_LAYERS, HEAD_WIDTH, IMAGE_SIDE, PIXELS, PROMPT
from torch import Tensor
from torch.nn import functional

Weights = Mapping[str, Tensor]
# The logits that the example would save, and the pass that it would time.
Network = tuple[Tensor, Callable[[], object]]

NEW_TOKENS = 32


def resnet18(weights: Weights) -> Network:
    def conv_norm(x: Tensor, conv: str, norm: str, stride: int) -> Tensor:
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    def classify() -> Tensor:
        x = functional.max_pool2d(conv_norm(image, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
            stride = 2 if f"{block}.downsample.0.weight" in weights else 1
            y = conv_norm(x, f"{block}.conv1", f"{block}.bn1", stride).relu_()
            if stride == 2:
                x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = conv_norm(y, f"{block}.conv2", f"{block}.bn2", 1).add_(x).relu_()
        return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])

    pixels = torch.tensor(list(PIXELS)).view(1, IMAGE_SIDE, IMAGE_SIDE, 3)
    scaled = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    image = scaled.permute(0, 3, 1, 2).contiguous().to(weights["conv1.weight"])
    return classify(), classify


def gpt2(weights: Weights) -> Network:
    vocabulary = weights["wte.weight"]
    width, positions = vocabulary.shape[1], len(PROMPT) + NEW_TOKENS
    cache = vocabulary.new_zeros(GPT2_LAYERS, 2, 1, width // HEAD_WIDTH, positions, HEAD_WIDTH)

    def norm(x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(
            x, (width,), weights[f"{name}.weight"], weights[f"{name}.bias"]
        )

    def project(x: Tensor, name: str) -> Tensor:
        return torch.addmm(weights[f"{name}.bias"], x, weights[f"{name}.weight"])

    def predict(tokens: tuple[int, ...], start: int) -> Tensor:
        end = start + len(tokens)
        x = functional.embedding(torch.tensor(tokens, device=vocabulary.device), vocabulary)
        x += weights["wpe.weight"][start:end]
        for layer in range(GPT2_LAYERS):
            parts = project(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            parts = parts.view(1, len(tokens), 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
            known = cache[layer, ..., :end, :]
            known[..., start:, :] = parts[1:]
            heads = functional.scaled_dot_product_attention(parts[0], *known, is_causal=start == 0)
            x += project(heads.transpose(1, 2).reshape(-1, width), f"h.{layer}.attn.c_proj")
            hidden = project(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x += project(functional.gelu(hidden, approximate="tanh"), f"h.{layer}.mlp.c_proj")
        return functional.linear(norm(x[-1], "ln_f"), vocabulary)

    return predict(PROMPT, 0), lambda: int(predict(PROMPT[-1:], positions - 1).argmax())


def llama_prompt(weights: Weights, run: Run) -> Network:
    """By transformers. As the example does, it fills a KV cache and makes only the last logits."""
    transformers = importlib.import_module("transformers")
    config = transformers.LlamaConfig(**run.shape.config())
    embedding = weights["model.embed_tokens.weight"]
    with embedding.device:
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=embedding.dtype)
    model.eval().load_state_dict({**weights, "lm_head.weight": embedding})
    prompts = torch.tensor(run.tokens, device=embedding.device).view(run.batch, -1)

    def predict() -> Tensor:
        logits: Tensor = model(prompts, use_cache=True, logits_to_keep=1).logits
        return logits

    return predict(), lambda: predict().argmax(-1)
