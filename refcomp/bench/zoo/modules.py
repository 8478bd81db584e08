"""Each model as a PyTorch module. A small one has the same layers, with few and random weights."""

from __future__ import annotations

from typing import Any

from refcomp.bench.zoo.networks import Detector, Outputs, Tagger, UNet, calibrated, torch
from refcomp.extras import require_extra

transformers = require_extra("transformers", "models")
transformers.logging.disable_progress_bar()

TEXT = ["input_ids", "attention_mask"]
STATES = ["last_hidden_state"]
# At the usual scale of 0.02, a narrow model's attention is uniform, whatever its input.
SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
SMALL_TEXT = {**SMALL, "vocab_size": 100, "initializer_range": 0.2}
SMALL_SEQUENCES = {
    "d_model": 32,
    "init_std": 0.2,
    **{
        f"{half}_{setting}": value
        for half in ("encoder", "decoder")
        for setting, value in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
    },
}


def _model(kind: str, repository: str, small: bool, **small_settings: Any) -> Any:
    model = getattr(transformers, kind)
    if small:
        return model(model.config_class(**small_settings))
    return model.from_pretrained(repository, dtype=torch.float32)


def distilgpt2(small: bool) -> Any:
    model = _model("GPT2LMHeadModel", "distilbert/distilgpt2", small, **SMALL_TEXT)
    return Outputs(model, TEXT, ["logits"], use_cache=False)


def smollm2(small: bool) -> Any:
    settings = {**SMALL_TEXT, "intermediate_size": 48, "num_key_value_heads": 2}
    model = _model("LlamaForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", small, **settings)
    return Outputs(model, TEXT, ["logits"], use_cache=False)


def distilbert(small: bool) -> Any:
    repository = "distilbert/distilbert-base-uncased"
    model = _model("DistilBertModel", repository, small, **SMALL_TEXT, hidden_dim=48)
    return Outputs(model, TEXT, STATES)


def t5_encoder(small: bool) -> Any:
    settings = {"vocab_size": 100, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1}
    return Outputs(_model("T5EncoderModel", "google-t5/t5-small", small, **settings), TEXT, STATES)


def _whisper(small: bool) -> Any:
    tokens = {f"{kind}_token_id": 1 for kind in ("pad", "bos", "eos", "decoder_start")}
    settings = {**SMALL_SEQUENCES, **tokens, "vocab_size": 100, "max_source_positions": 10}
    return _model("WhisperForConditionalGeneration", "openai/whisper-tiny", small, **settings)


def whisper_encoder(small: bool) -> Any:
    return Outputs(_whisper(small).model.encoder, ["input_features"], STATES)


def whisper_decoder(small: bool) -> Any:
    model = _whisper(small)
    # Given the encoder's outputs, which it takes as a tuple, the model runs only its decoder.
    model.register_forward_pre_hook(
        lambda _, args, named: (args, {**named, "encoder_outputs": (named["encoder_outputs"],)}),
        with_kwargs=True,
    )
    return Outputs(model, ["decoder_input_ids", "encoder_outputs"], ["logits"], use_cache=False)


def dinov2(small: bool) -> Any:
    settings = {**SMALL, "image_size": 70, "initializer_range": 0.2}
    model = _model("Dinov2Model", "facebook/dinov2-small", small, **settings)
    return Outputs(model, ["pixel_values"], STATES)


def detr(small: bool) -> Any:
    narrow = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}
    last = "stage2" if small else "stage4"
    backbone = transformers.ResNetConfig(out_features=[last], **(narrow if small else {}))
    settings = {**SMALL_SEQUENCES, "num_queries": 5} if small else {"init_std": 0.05}
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91, **settings)
    model = transformers.DetrForObjectDetection(config)
    return Outputs(model, ["pixel_values"], ["logits", "pred_boxes"])


def _resnet(repository: str, small: bool, block: str) -> Any:
    settings = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}
    model = _model("ResNetForImageClassification", repository, small, **settings, layer_type=block)
    return Outputs(model, ["pixel_values"], ["logits"])


def resnet18(small: bool) -> Any:
    return _resnet("microsoft/resnet-18", small, "basic")


def resnet50(small: bool) -> Any:
    return _resnet("microsoft/resnet-50", small, "bottleneck")


def mobilenet_v2(small: bool) -> Any:
    """With random weights, and padded as torchvision pads it."""
    width = 0.1 if small else 1.0
    config = transformers.MobileNetV2Config(
        depth_multiplier=width, num_labels=1000, tf_padding=False
    )
    model = transformers.MobileNetV2ForImageClassification(config)
    return calibrated(Outputs(model, ["pixel_values"], ["logits"]), 224)


def vit_base(small: bool) -> Any:
    settings = {**SMALL, "image_size": 32, "intermediate_size": 48, "initializer_range": 0.2}
    model = _model("ViTForImageClassification", "google/vit-base-patch16-224", small, **settings)
    return Outputs(model, ["pixel_values"], ["logits"])


def unet(small: bool) -> Any:
    return calibrated(UNet(4, depth=2) if small else UNet(32, depth=4), 64)


def yolo(small: bool) -> Any:
    if small:
        return calibrated(Detector(4, levels=2, classes=3, k=5), 64)
    return calibrated(Detector(16, levels=3, classes=80, k=100), 320)


def lstm(small: bool) -> Any:
    return Tagger("LSTM", 100, 8) if small else Tagger("LSTM", 30000, 256)


def gru(small: bool) -> Any:
    return Tagger("GRU", 100, 8) if small else Tagger("GRU", 30000, 256)


def minilm(small: bool) -> Any:
    repository = "sentence-transformers/all-MiniLM-L6-v2"
    model = _model("BertModel", repository, small, **SMALL_TEXT, intermediate_size=64)
    return Outputs(model, [*TEXT, "token_type_ids"], STATES)
