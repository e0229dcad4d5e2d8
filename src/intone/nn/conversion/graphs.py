"""A classifier's two ONNX graphs: the encoder with its preprocessing, and the head."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from intone.audio import SAMPLE_RATE
from intone.nn.conversion.classifier import Classifier
from intone.nn.encoders.whisper import FRAMES_PER_STEP
from intone.nn.export import EXAMPLE_SPANS, export_onnx, make_span_masks
from intone.nn.pooling import MeanPooling

_WAV2VEC2_WINDOW_SECONDS = 30.0  # bounds the memory of attention
# A greater peak means that float samples are at the scale of integers.
_MAX_FULL_SCALE_PEAK = 4.0


def get_window_seconds(classifier: Classifier) -> float:
    """Return the duration of the longest clip that the encoder scores in one pass."""
    if classifier.model_type == "whisper":
        return classifier.feature_extractor.n_samples / SAMPLE_RATE
    return _WAV2VEC2_WINDOW_SECONDS


def export_classifier(classifier: Classifier, encoder_path: Path, head_path: Path) -> None:
    """Write the float32 graphs. The layers of `classifier` are modified.

    Args:
        classifier: The checkpoint.
        encoder_path: Receives the graph from "features", samples of shape (1, samples, 1), to
            "hidden", whose mean over time is the checkpoint's pooled vector.
        head_path: Receives the graph from "hidden" and "spans" to the outputs of a network.
    """
    classifier.model.set_attn_implementation("eager")
    encoder_class = _WhisperEncoder if classifier.model_type == "whisper" else _Wav2Vec2Encoder
    example_samples = torch.zeros(1, SAMPLE_RATE, 1)
    export_onnx(encoder_class(classifier), {"features": example_samples}, ["hidden"], encoder_path)

    example_hidden = torch.zeros(1, 50, classifier.model.config.hidden_size)
    output_names = ["embedding", "attention", "ratings" if classifier.is_regression else "logits"]
    inputs = {"hidden": example_hidden, "spans": EXAMPLE_SPANS}
    export_onnx(_SpanHead(classifier), inputs, output_names, head_path)


class _Encoder(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.backbone = classifier.backbone
        weights = classifier.layer_weights
        self.layer_weights = [] if weights is None else weights.softmax(dim=0).tolist()

    def run_backbone(self, inputs: Tensor) -> Tensor:
        """Return the hidden states that the checkpoint pools, shape (1, steps, width)."""
        if not self.layer_weights:
            return self.backbone(inputs).last_hidden_state
        layers = self.backbone(inputs, output_hidden_states=True).hidden_states
        terms = [weight * layer for weight, layer in zip(self.layer_weights, layers, strict=True)]
        return sum(terms[1:], terms[0])


def _to_full_scale(features: Tensor) -> Tensor:
    """Return samples of shape (1, samples), at their original level unless it is implausible."""
    samples = features[:, :, 0]
    peak = samples.abs().amax(dim=1, keepdim=True)
    return samples / torch.where(peak > _MAX_FULL_SCALE_PEAK, peak, 1.0)


class _Wav2Vec2Encoder(_Encoder):
    """Its convolutions are never quantized: int8 cannot hold both quiet and loud frames."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__(classifier)
        self.standardizes_input = classifier.feature_extractor.do_normalize
        # The exporter would recompute the weight normalization in every run.
        for module in list(self.backbone.modules()):
            if parametrize.is_parametrized(module, "weight"):
                parametrize.remove_parametrizations(module, "weight")

    def forward(self, features: Tensor) -> Tensor:
        samples = _to_full_scale(features)
        if self.standardizes_input:
            samples = samples - samples.mean(dim=1, keepdim=True)
            samples = samples / (samples.square().mean(dim=1, keepdim=True) + 1e-7).sqrt()
        return self.run_backbone(samples)


class _WhisperEncoder(_Encoder):
    """Pads the clip to the full window and pools the padding too, as the checkpoint does."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__(classifier)
        extractor = classifier.feature_extractor
        self.window_samples = extractor.n_samples
        self.fft_size = extractor.n_fft
        self.hop_samples = extractor.hop_length
        windowed_impulses = torch.diag(torch.hann_window(self.fft_size, dtype=torch.float64))
        basis = torch.view_as_real(torch.fft.rfft(windowed_impulses)).float()
        # Separately, each matrix is below the size at which matrices are quantized.
        self.real_basis = nn.Buffer(basis[:, :, 0].contiguous())
        self.imaginary_basis = nn.Buffer(basis[:, :, 1].contiguous())
        self.filterbank = nn.Buffer(torch.tensor(extractor.mel_filters, dtype=torch.float32))

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.run_backbone(self._compute_log_mel(_to_full_scale(features)))
        # Only the clip's steps are returned, each with the padding's contribution to the mean, so
        # a span is scored as if the whole clip resembled it.
        window_steps = hidden.shape[1]
        step_samples = FRAMES_PER_STEP * self.hop_samples
        step_count = (features.shape[1] + step_samples - 1) // step_samples
        clip_hidden = hidden.index_select(1, torch.arange(step_count))
        padding_sum = hidden.sum(dim=1, keepdim=True) - clip_hidden.sum(dim=1, keepdim=True)
        return (clip_hidden * step_count + padding_sum) / window_steps

    def _compute_log_mel(self, samples: Tensor) -> Tensor:
        padded = functional.pad(samples, (0, self.window_samples))
        padded = padded.index_select(1, torch.arange(self.window_samples))
        padded = functional.pad(padded, (self.fft_size // 2, self.fft_size // 2), mode="reflect")
        frames = padded.unfold(1, self.fft_size, self.hop_samples)[:, :-1]
        power = (frames @ self.real_basis).square() + (frames @ self.imaginary_basis).square()
        log_mel = (power @ self.filterbank).clamp(min=1e-10).log() / math.log(10)
        floor = log_mel.amax(dim=(1, 2), keepdim=True) - 8
        return (log_mel.maximum(floor).transpose(1, 2) + 4) / 4


class _SpanHead(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.pooling = MeanPooling(classifier.model.config.hidden_size)
        self.projector = classifier.projector
        self.head = classifier.head

    def forward(self, hidden: Tensor, spans: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pooled, attention = self.pooling(hidden, make_span_masks(spans, hidden.shape[1]))
        embedding = self.projector(pooled)
        return embedding, attention, self.head(embedding)
