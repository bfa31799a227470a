"""The widths of popular public models, from their configurations, for the survey of cuBLAS."""

from collections.abc import Iterator
from typing import NamedTuple

Layer = tuple[int, int]  # its input and output widths


class Transformer(NamedTuple):
    hidden: int
    intermediate: int
    outputs: int = 0  # the vocabulary, or the classes
    keys: int = 0  # the width of all key heads, if it is not that of the queries
    queries: int = 0  # the width of all query heads, if it is not `hidden`

    def layers(self) -> Iterator[Layer]:
        """With the projections both apart and fused."""
        queries = self.queries or self.hidden
        keys = self.keys or queries
        widths = queries, keys, queries + 2 * keys, self.intermediate, self.outputs
        yield from ((self.hidden, width) for width in widths if width)
        yield from ((queries, self.hidden), (self.intermediate, self.hidden))


# These have gated MLPs, and few biases.
DECODERS = {
    "Llama 2 7B": Transformer(4096, 11008, 32000),
    "Llama 2 13B": Transformer(5120, 13824, 32000),
    "Llama 3 8B": Transformer(4096, 14336, 128256, 1024),
    "Llama 3 70B": Transformer(8192, 28672, 128256, 1024),
    "Llama 3.2 1B": Transformer(2048, 8192, 128256, 512),
    "Llama 3.2 3B": Transformer(3072, 8192, 128256, 1024),
    "TinyLlama": Transformer(2048, 5632, 32000, 256),
    "Mistral 7B, Mixtral": Transformer(4096, 14336, 32768, 1024),
    "Mistral Nemo": Transformer(5120, 14336, 131072, 1024, 4096),
    "Mistral Small": Transformer(5120, 32768, 131072, 1024, 4096),
    "Qwen2.5 0.5B": Transformer(896, 4864, 151936, 128),
    "Qwen2.5 1.5B": Transformer(1536, 8960, 151936, 256),
    "Qwen2.5 3B": Transformer(2048, 11008, 151936, 256),
    "Qwen2.5 7B": Transformer(3584, 18944, 152064, 512),
    "Qwen2.5 14B": Transformer(5120, 13824, 152064, 1024),
    "Qwen2.5 32B": Transformer(5120, 27648, 152064, 1024),
    "Qwen3 0.6B": Transformer(1024, 3072, 151936, 1024, 2048),
    "Qwen3 1.7B": Transformer(2048, 6144, 151936, 1024),
    "Qwen3 4B": Transformer(2560, 9728, 151936, 1024, 4096),
    "Qwen3 8B": Transformer(4096, 12288, 151936, 1024),
    "Qwen3 32B": Transformer(5120, 25600, 151936, 1024, 8192),
    "Qwen3 30B-A3B": Transformer(2048, 768, 151936, 512, 4096),
    "Gemma 2B": Transformer(2048, 16384, 256000, 256),
    "Gemma 2 2B": Transformer(2304, 9216, 256000, 1024, 2048),
    "Gemma 2 9B": Transformer(3584, 14336, 256000, 2048, 4096),
    "Gemma 3 270M": Transformer(640, 2048, 262144, 256, 1024),
    "Gemma 3 1B": Transformer(1152, 6912, 262144, 256, 1024),
    "Gemma 3 4B": Transformer(2560, 10240, 262208, 1024, 2048),
    "Phi-3 mini": Transformer(3072, 8192, 32064),
    "Phi-4": Transformer(5120, 17920, 100352, 1280),
    "SmolLM2 135M": Transformer(576, 1536, 49152, 192),
    "SmolLM2 360M": Transformer(960, 2560, 49152, 320),
    "SmolLM2 1.7B": Transformer(2048, 8192, 49152),
    "SmolLM3": Transformer(2048, 11008, 128256, 512),
    "OLMo 2 1B": Transformer(2048, 8192, 100352),
    "OLMoE": Transformer(2048, 1024, 50304),
    "DeepSeek-V2-Lite": Transformer(2048, 1408, 102400, 576, 3072),
    "gpt-oss": Transformer(2880, 2880, 201088, 512, 4096),
    "ModernBERT base": Transformer(768, 1152, 50368),
    "ModernBERT large": Transformer(1024, 2624, 50368),
    "Flan-T5 small": Transformer(512, 1024, 32128, 0, 384),
    "Flan-T5 base": Transformer(768, 2048, 32128),
    "Flan-T5 large": Transformer(1024, 2816, 32128),
    "T5 XXL 1.1": Transformer(4096, 10240, 32128),
    "Mamba 130M": Transformer(768, 1536, 50280),
}

# These keep their weights as [in, out], and call addmm.
GPT2 = {
    "GPT-2": Transformer(768, 3072, 50257),
    "GPT-2 medium": Transformer(1024, 4096, 50257),
    "GPT-2 large": Transformer(1280, 5120, 50257),
    "GPT-2 XL": Transformer(1600, 6400, 50257),
    "nanoGPT's small model": Transformer(384, 1536, 65),
}

ENCODERS_AND_OTHERS = {
    "nanoGPT": Transformer(768, 3072, 50304),
    "Pythia 70M": Transformer(512, 2048, 50304),
    "Pythia 410M": Transformer(1024, 4096, 50304),
    "Pythia 1.4B": Transformer(2048, 8192, 50304),
    "Phi-2": Transformer(2560, 10240, 51200),
    "OPT 125M": Transformer(768, 3072, 50272),
    "OPT 1.3B": Transformer(2048, 8192, 50272),
    "BLOOM 560M": Transformer(1024, 4096, 250880),
    "BERT tiny": Transformer(128, 512, 30522),
    "BERT mini": Transformer(256, 1024, 30522),
    "BERT base": Transformer(768, 3072, 30522),
    "BERT large": Transformer(1024, 4096, 30522),
    "TinyBERT": Transformer(312, 1200),
    "MiniLM": Transformer(384, 1536, 30522),
    "RoBERTa, BART base": Transformer(768, 3072, 50265),
    "RoBERTa, BART large": Transformer(1024, 4096, 50265),
    "XLM-R": Transformer(768, 3072, 250002),
    "T5 small": Transformer(512, 2048, 32128),
    "T5 base": Transformer(768, 3072, 32128),
    "Whisper tiny": Transformer(384, 1536, 51865),
    "Whisper base": Transformer(512, 2048, 51865),
    "Whisper small": Transformer(768, 3072, 51865),
    "Whisper medium": Transformer(1024, 4096, 51865),
    "Whisper large": Transformer(1280, 5120, 51866),
    "ViT tiny, Swin, ConvNeXt": Transformer(192, 768, 1000),
    "Swin, ConvNeXt": Transformer(96, 384),
    "ViT giant": Transformer(1408, 6144, 1000),
    "SigLIP 400M": Transformer(1152, 4304),
    "DiT XL": Transformer(1152, 4608),
    "SegFormer 1": Transformer(32, 128),
    "SegFormer 2": Transformer(64, 256),
    "SegFormer 3": Transformer(160, 640),
    "DETR": Transformer(256, 2048, 92),
    "Stable Diffusion 1": Transformer(320, 1280, 2560),
    "Stable Diffusion 2": Transformer(640, 2560, 5120),
    "Stable Diffusion 3": Transformer(1280, 5120, 10240),
    "FLUX": Transformer(3072, 12288, 18432),
}

# Classifiers, routers of experts, LoRA's ranks, and the MLPs and CNNs of tutorials.
_FEATURES = 64, 128, 256, 384, 512, 768, 1024, 1280, 2048, 4096
OTHER_LAYERS: list[Layer] = [
    *((width, classes) for width in _FEATURES for classes in (2, 3, 4, 5, 8, 10, 16, 100, 1000)),
    *((rank, width) for width in _FEATURES for rank in (8, 16)),
    *((pixels, width) for pixels in (784, 3072) for width in (64, 100, 128, 256, 512, 1024)),
    *((width, 1000) for width in (440, 576, 960, 1408, 1536, 1664, 1792, 1920)),
    (400, 120), (120, 84), (84, 10), (9216, 128), (3136, 128), (9216, 4096), (25088, 4096),
]  # fmt: skip

# The general grid starts with these, and goes on with the models' other widths.
COMMON_WIDTHS = [64, 128, 192, 256, 320, 384, 512, 640, 768, 1024, 1280, 1536, 2048, 3072, 4096]
SMALL_WIDTHS = [10, 32, 96, 1000, *range(64, 1281, 64)]
ATTENTION_HEADS = [2, 3, 4, 6, 8, 9, 12, 14, 15, 16, 20, 24, 28, 32, 40, 64]
HEAD_SIZES = [32, 64, 128]
