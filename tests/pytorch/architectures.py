"""Stock architectures at small sizes, beyond those whose H100 bits are recorded."""

import timm
import torch
import torchvision
import transformers

TEXT = {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
ENCODER = LAYERS | {"num_attention_heads": 4}
DECODER = ENCODER | TEXT | {"num_key_value_heads": 2}
IMAGE = ENCODER | {"image_size": 32, "patch_size": 8}


def ids():
    return {"input_ids": torch.randint(3, 96, (2, 12))}


def labelled_ids():
    given = ids()
    return given | {"labels": given["input_ids"]}


def pixels(size=32, name="x"):
    return lambda: {name: torch.randn(2, 3, size, size)}


def from_transformers(name, inputs, **config):
    def build():
        kind = getattr(transformers, name)
        return kind(kind.config_class(**config)), inputs()

    return build


def from_torchvision(name, inputs, **config):
    return lambda: (torchvision.models.get_model(name, **config), inputs())


def from_timm(name, inputs, **config):
    return lambda: (timm.create_model(name, num_classes=10, **config), inputs())


ARCHITECTURES = {
    "gemma2": from_transformers("Gemma2ForCausalLM", labelled_ids, **DECODER, head_dim=8),
    "phi3": from_transformers("Phi3ForCausalLM", labelled_ids, **DECODER),
    "qwen3-moe": from_transformers(
        "Qwen3MoeForCausalLM",
        labelled_ids,
        **DECODER,
        moe_intermediate_size=16,
        num_experts=4,
        num_experts_per_tok=2,
    ),
    "gpt-neox": from_transformers("GPTNeoXForCausalLM", labelled_ids, **ENCODER, **TEXT),
    "bloom": from_transformers("BloomForCausalLM", labelled_ids, **TEXT, hidden_size=32, n_head=4),
    "mamba": from_transformers("MambaForCausalLM", labelled_ids, **TEXT, **LAYERS, state_size=4),
    "modernbert": from_transformers(
        "ModernBertForMaskedLM", labelled_ids, **ENCODER, **TEXT, cls_token_id=1, sep_token_id=2
    ),
    "deberta-v2": from_transformers(
        "DebertaV2Model", ids, **ENCODER, **TEXT, relative_attention=True, position_buckets=8
    ),
    "bart": from_transformers(
        "BartForConditionalGeneration",
        labelled_ids,
        **TEXT,
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
    ),
    "wav2vec2": from_transformers(
        "Wav2Vec2Model",
        lambda: {"input_values": torch.randn(2, 8000)},
        **ENCODER,
        conv_dim=[16] * 7,
        apply_spec_augment=False,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    ),
    "clip-vision": from_transformers("CLIPVisionModel", pixels(32, "pixel_values"), **IMAGE),
    "dinov2": from_transformers("Dinov2Model", pixels(48, "pixel_values"), **IMAGE),
    "segformer": from_transformers(
        "SegformerForSemanticSegmentation",
        lambda: pixels(64, "pixel_values")() | {"labels": torch.randint(2, (2, 64, 64))},
        hidden_sizes=[8, 16, 20, 32],
        depths=[1] * 4,
        decoder_hidden_size=16,
    ),
    "efficientnet-b0": from_torchvision("efficientnet_b0", pixels(), num_classes=10),
    "shufflenet-v2": from_torchvision("shufflenet_v2_x0_5", pixels(), num_classes=10),
    "squeezenet": from_torchvision("squeezenet1_1", pixels(48), num_classes=10),
    "lraspp": from_torchvision("lraspp_mobilenet_v3_large", pixels(), weights_backbone=None),
    "r3d-18": from_torchvision("r3d_18", lambda: {"x": torch.randn(2, 3, 2, 16, 16)}),
    "swin-v2": from_timm(
        "swinv2_tiny_window8_256",
        pixels(),
        img_size=32,
        window_size=4,
        embed_dim=12,
        depths=(2, 2),
        num_heads=(3, 6),
    ),
    "convnext-v2": from_timm("convnextv2_atto", pixels(), depths=(1, 1, 1, 1)),
    "mobilevit": from_timm("mobilevit_xxs", pixels(64)),
    "nfnet": from_timm("test_nfnet", pixels()),
}


def small_gpt():
    config = transformers.GPT2Config(**TEXT, n_embd=32, n_head=4, n_layer=2, n_positions=16)
    return transformers.GPT2LMHeadModel(config), {"batches": torch.randint(3, 96, (200, 4, 16))}
