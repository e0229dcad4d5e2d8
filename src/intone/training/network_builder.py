"""Building the network that a recipe describes."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from intone.errors import RecipeError
from intone.features import FEATURE_SETS
from intone.models.store import WEIGHTS_FILE
from intone.nn import pooling
from intone.nn.conditioning import SpeakerConditioner
from intone.nn.encoders.base import Encoder
from intone.nn.encoders.pretrained import load_pretrained_encoder
from intone.nn.encoders.prosody import ProsodyFusionEncoder, ProsodyWhisperEncoder
from intone.nn.encoders.strided import StridedWhisperEncoder
from intone.nn.encoders.transformer import TransformerEncoder
from intone.nn.encoders.vgg import VggEncoder
from intone.nn.encoders.whisper import WhisperEncoder
from intone.nn.heads import MarginHead, build_embedding_layers
from intone.nn.layer_weighting import WeightedLayerSum
from intone.nn.network import Network
from intone.training.recipe import EncoderSettings, PoolingSettings, Recipe


def build_encoder(settings: EncoderSettings) -> Encoder:
    """Return a randomly initialized or pretrained encoder.

    Raises:
        RecipeError: If the pretrained or fine-tuned weights cannot be loaded, or
            `settings.prosody` is set for a pretrained encoder other than Whisper.
    """
    encoder: Encoder
    if settings.kind != "pretrained":
        encoder = _build_untrained_encoder(settings)
        return ProsodyFusionEncoder(encoder) if settings.prosody else encoder
    encoder = load_pretrained_encoder(settings.name, settings.blocks)
    whisper = encoder if isinstance(encoder, WhisperEncoder) else None
    if settings.strides:
        if whisper is None:
            raise RecipeError(
                f"encoder.strides needs a Whisper encoder, but encoder.name is {settings.name!r}"
            )
        encoder = StridedWhisperEncoder(whisper, settings.strides)
    if settings.tuned_in:
        weights_path = Path(settings.tuned_in, WEIGHTS_FILE)
        _interpolate_tuned_weights(encoder, weights_path, settings.tuned_share)
    if settings.padding_keys and whisper:
        whisper.add_padding_keys()
    if settings.prosody:
        if not isinstance(encoder, WhisperEncoder):
            raise RecipeError(
                "encoder.prosody needs a Whisper, VGG or transformer encoder, "
                f"but encoder.name is {settings.name!r}"
            )
        encoder = ProsodyWhisperEncoder(encoder)
    return encoder.requires_grad_(not settings.frozen)


def build_pooling(settings: PoolingSettings, width: int) -> pooling.Pooling:
    """Return the pooling layer for hidden states with `width` columns.

    Raises:
        RecipeError: If `settings.heads` does not divide `width`.
    """
    dropout = settings.attention_dropout
    match settings.kind:
        case "mean":
            return pooling.MeanPooling(width)
        case "statistics":
            return pooling.StatisticsPooling(width)
        case "self-attention":
            return pooling.MultiHeadPooling(width, 1, dropout=dropout)
        case "multi-head":
            return pooling.MultiHeadPooling(
                width, settings.heads, scaled=settings.scaled, dropout=dropout
            )
        case "double-multi-head":
            head_dropout = settings.head_drop
            if head_dropout is None:
                head_dropout = 0.3 if settings.heads >= 16 else 0.01  # as in Aromí 2021
            return pooling.DoubleMultiHeadPooling(
                width, settings.heads, head_dropout, scaled=settings.scaled, dropout=dropout
            )


def build_network(
    recipe: Recipe, output_sizes: dict[str, int], encoder: Encoder | None = None
) -> Network:
    """Return the untrained network of `recipe`.

    Args:
        recipe: The architecture settings.
        output_sizes: The output count of each head, by output name.
        encoder: An encoder to reuse; by default one is built from `recipe`.

    Raises:
        RecipeError: If the encoder cannot be built, or a setting is incompatible with it.
    """
    encoder = encoder or build_encoder(recipe.encoder)
    feature_set = FEATURE_SETS[encoder.features]
    frame_rate = feature_set.frame_rate
    if int(recipe.window_seconds * frame_rate) > encoder.max_frames:
        raise RecipeError(
            f"window_seconds must be at most {encoder.max_frames / frame_rate:.0f} "
            f"for this encoder, not {recipe.window_seconds:g}"
        )
    layer_sum = None
    if recipe.encoder.kind == "pretrained":
        layer_sum = WeightedLayerSum(
            encoder.width,
            len(recipe.encoder.blocks),
            recipe.encoder.projection,
            encoder.auxiliary_width,
        )
    pooling_layer = build_pooling(recipe.pooling, (layer_sum or encoder).width)
    classifier = recipe.classifier
    embedding = build_embedding_layers(pooling_layer.width, classifier.layers, classifier.dropout)
    embedding_width = classifier.layers[-1] if classifier.layers else pooling_layer.width
    heads: dict[str, nn.Module] = {}
    for name, size in output_sizes.items():
        if classifier.loss == "margin" and name != "ratings":
            heads[name] = MarginHead(embedding_width, size, classifier.scale, classifier.margin)
        else:
            heads[name] = nn.Linear(embedding_width, size)
    rating_count = output_sizes.get("ratings", 0)
    conditioner = None
    if recipe.encoder.speaker_conditioning:
        conditioner = SpeakerConditioner(feature_set.band_count, encoder.block_widths)
    return Network(encoder, layer_sum, pooling_layer, embedding, heads, rating_count, conditioner)


def _build_untrained_encoder(settings: EncoderSettings) -> Encoder:
    if settings.kind == "vgg":
        return VggEncoder(settings.channels)
    return TransformerEncoder(
        settings.layers,
        position_embedding=settings.position_embedding,
        attention_dropout=settings.attention_dropout,
        attention_output_dropout=settings.attention_output_dropout,
    )


def _interpolate_tuned_weights(encoder: Encoder, weights_path: Path, fraction: float) -> None:
    """Move the weights of `encoder` linearly toward the fine-tuned ones; 1 replaces them."""
    try:
        tuned_weights = load_file(weights_path)
        encoder.load_state_dict(
            {
                name: pretrained.lerp(tuned_weights[f"encoder.{name}"], fraction)
                for name, pretrained in encoder.state_dict().items()
            }
        )
    except (OSError, KeyError, RuntimeError, SafetensorError) as error:
        raise RecipeError(
            f"encoder.tuned_in: {weights_path} does not contain fine-tuned weights "
            "for this recipe's encoder"
        ) from error
