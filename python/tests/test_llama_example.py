"""examples/llama against transformers, on tiny random models. It needs the C build in build/."""

import json
import subprocess
from pathlib import Path

import numpy
import pytest
import torch
import transformers

PROGRAM = Path(__file__).parents[2] / "build" / "examples" / "llama"
PROMPT = [3, 14, 15, 92, 65, 35, 89, 79, 32, 38]
TOKENS = 12
SIZES = {"vocab_size": 101, "hidden_size": 72, "intermediate_size": 100, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 6, "num_key_value_heads": 2, "eos_token_id": None}
# Each of the three bands of frequencies has some.
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="the examples are not built")

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Saved:
    """A model that is stored in bfloat16 and in shards, and what transformers makes of it."""

    def __init__(self, config, folder):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config)
        for name, parameter in model.named_parameters():
            torch.nn.init.normal_(parameter, mean="norm" in name, std=0.2)
        model.bfloat16().save_pretrained(folder, max_shard_size="50KB")
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self.model, self.folder = model, folder
        self.logits = model(torch.tensor([PROMPT])).logits[0, -1].detach()
        self.tokens = self.continued(PROMPT)

    def continued(self, prompt):
        ids = self.model.generate(torch.tensor([prompt]), max_new_tokens=TOKENS, do_sample=False)
        return ids[0, len(prompt) :].tolist()


@pytest.fixture(scope="module")
def llama3(tmp_path_factory):
    config = transformers.LlamaConfig(
        **SIZES, head_dim=16, rope_parameters=LLAMA3, attention_bias=True, mlp_bias=True
    )
    return Saved(config, tmp_path_factory.mktemp("llama3"))


@pytest.fixture(scope="module")
def qwen2(tmp_path_factory):
    linear = {"rope_type": "linear", "rope_theta": 1000.0, "factor": 2.0}
    config = transformers.Qwen2Config(**SIZES, rope_parameters=linear, tie_word_embeddings=True)
    return Saved(config, tmp_path_factory.mktemp("qwen2"))


def run(folder, *options):
    command = [PROGRAM, folder, "--tokens", TOKENS, *PROMPT, *options]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


def generate(folder, *options):
    ran = run(folder, *options)
    assert ran.returncode == 0, ran.stderr
    return list(map(int, ran.stdout.split()))


def with_config(folder, copy, **changes):
    for file in folder.glob("model*"):
        (copy / file.name).symlink_to(file)
    config = json.loads((folder / "config.json").read_text()) | changes
    (copy / "config.json").write_text(json.dumps(config))
    return copy


@pytest.mark.parametrize("device", ["cpu", "sim:h100"])  # the latter takes a graph's steps
@pytest.mark.parametrize("family", ["llama3", "qwen2"])
def test_float32_gives_transformers_tokens(request, tmp_path, family, device):
    saved, logits = request.getfixturevalue(family), tmp_path / "logits.npy"
    assert len(list(saved.folder.glob("*.safetensors"))) > 1
    options = "--dtype", "float32", "--device", device, "--logits", logits
    assert generate(saved.folder, *options) == saved.tokens
    torch.testing.assert_close(torch.from_numpy(numpy.load(logits)), saved.logits)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_a_batch_continues_each_of_its_prompts(llama3, device):
    other = PROMPT[::-1]
    ran = run(llama3.folder, *other, "--batch", 2, "--dtype", "float32", "--device", device)
    steps = [map(int, step.split(",")) for step in ran.stdout.split()]
    first, second = map(list, zip(*steps, strict=True))
    assert (first, second) == (llama3.tokens, llama3.continued(other))
    assert "do not make 3 prompts" in run(llama3.folder, "--batch", 3).stderr


def test_float64_gives_the_same_tokens(qwen2):
    assert generate(qwen2.folder, "--dtype", "float64") == qwen2.tokens


def test_autocast_is_refused(qwen2):
    assert "autocast is not supported" in run(qwen2.folder, "--set", "autocast=float16").stderr


def test_the_older_spelling_of_rope_means_the_same(llama3, tmp_path):
    scaling = {key: value for key, value in LLAMA3.items() if key != "rope_theta"}
    changes = {"rope_parameters": None, "rope_scaling": scaling, "rope_theta": LLAMA3["rope_theta"]}
    folder = with_config(llama3.folder, tmp_path, **changes)
    assert generate(folder, "--dtype", "float32") == llama3.tokens


def logits_of(folder, dtype, quantised):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for layer in model.modules():
        if quantised and isinstance(layer, torch.nn.Linear):
            scales = layer.weight.abs().amax(1, keepdim=True) / 127
            layer.weight = torch.nn.Parameter((layer.weight / scales).round() * scales)
    return model.to(dtype)(torch.tensor([PROMPT])).logits[0, -1].float()


@pytest.mark.parametrize("name", ["bfloat16", "float16", "int8"])
def test_narrow_dtypes_err_about_as_much_as_in_transformers(qwen2, tmp_path, name):
    generate(qwen2.folder, "--dtype", name, "--logits", tmp_path / "logits.npy")
    ours = torch.from_numpy(numpy.load(tmp_path / "logits.npy"))
    activations = torch.float16 if name == "float16" else torch.bfloat16
    truth, theirs = (
        logits_of(qwen2.folder, t, name == "int8") for t in (torch.float32, activations)
    )
    assert 0.1 < (ours - truth).norm() / (theirs - truth).norm() < 2


@NEEDS_GPU
@pytest.mark.parametrize("family", ["llama3", "qwen2"])
def test_float32_on_cuda_gives_the_tokens_and_errs_as_transformers_does(request, tmp_path, family):
    saved, logits = request.getfixturevalue(family), tmp_path / "logits.npy"
    options = "--dtype", "float32", "--device", "cuda", "--logits", logits
    assert generate(saved.folder, *options) == saved.tokens
    ours, truth = (
        torch.from_numpy(numpy.load(logits)),
        logits_of(saved.folder, torch.float64, False),
    )
    assert (ours - truth).norm() < 2 * (saved.logits - truth).norm()


def test_sampling_keeps_to_the_top_k_and_follows_its_seed(llama3):
    options = "--dtype", "float32", "--top-k", 3, "--temperature", 5
    draws = [generate(llama3.folder, *options, "--seed", seed) for seed in (0, *range(12))]
    assert draws[0] == draws[1] != draws[2]
    assert {tokens[0] for tokens in draws} == set(llama3.logits.topk(3).indices.tolist())


@NEEDS_GPU
def test_a_graph_on_cuda_samples_as_the_cpu_does(llama3):
    options = "--dtype", "float32", "--top-k", 20, "--top-p", 0.9, "--temperature", 3
    tokens = generate(llama3.folder, *options, "--device", "cuda")
    assert tokens == generate(llama3.folder, *options) != llama3.tokens


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma"}, "'gemma' is not supported"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "'yarn' is not supported"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"hidden_act": "gelu"}, "'gelu' is not supported"),
        ({"quantization_config": {"bits": 4}}, "quantised checkpoints"),
        ({"use_sliding_window": True, "sliding_window": 16}, "sliding_window"),
        ({"num_hidden_layers": 3}, "no tensor named 'model.layers.2.input_layernorm.weight'"),
        ({"num_attention_heads": "six"}, "'num_attention_heads'"),
    ],
)
def test_what_is_not_supported_is_refused(qwen2, tmp_path, changes, words):
    ran = run(with_config(qwen2.folder, tmp_path, **changes))
    assert (ran.returncode, ran.stdout) == (1, "")
    assert words in ran.stderr
