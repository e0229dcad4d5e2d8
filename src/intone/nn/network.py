"""The network architecture that all recipes share: encoder → pooling → heads."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from intone.features import FEATURE_SETS
from intone.nn.conditioning import SPEAKER_EMBEDDING_WIDTH, SpeakerConditioner
from intone.nn.encoders.base import Encoder
from intone.nn.layer_weighting import WeightedLayerSum
from intone.nn.masks import make_frame_mask
from intone.nn.pooling import Pooling, StatisticsPooling


class Network(nn.Module):
    """An encoder, a pooling layer, embedding layers and one head per task.

    Args:
        encoder: Maps features to a sequence of hidden states.
        layer_sum: Combines a pretrained encoder's layer outputs; None for other encoders.
        pooling: Reduces the sequence to one vector.
        embedding: Maps the pooled vector to the input of the heads.
        heads: Layers by output name: "logits", "second_logits" or "ratings".
        rating_count: Output width of the "ratings" head.
        conditioner: Modulates the encoder with a speaker embedding; None for no conditioning.

    Attributes:
        mix: `layer_sum`.
        probes: Linear probes on the mean and standard deviation of the encoder output. Each
            probe's output is averaged with that of the head of the same name.
        feature_mean, feature_spread, rating_mean, rating_spread: Means and standard deviations
            of the training data, set by the trainer, so that inputs and outputs are unnormalized.
    """

    def __init__(
        self,
        encoder: Encoder,
        layer_sum: WeightedLayerSum | None,
        pooling: Pooling,
        embedding: nn.Module,
        heads: Mapping[str, nn.Module],
        rating_count: int = 0,
        conditioner: SpeakerConditioner | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.conditioner = conditioner
        self.mix = layer_sum
        self.pooling = pooling
        self.embedding = embedding
        self.heads = nn.ModuleDict(heads)
        self.probes = nn.ModuleDict()
        self.probe_pooling = StatisticsPooling(encoder.width)
        band_count = FEATURE_SETS[encoder.features].band_count
        self.feature_mean = nn.Buffer(torch.zeros(band_count))
        self.feature_spread = nn.Buffer(torch.ones(band_count))
        self.rating_mean = nn.Buffer(torch.zeros(rating_count))
        self.rating_spread = nn.Buffer(torch.ones(rating_count))

    @property
    def output_names(self) -> list[str]:
        """The keys of `forward`'s result, in the order of the ONNX outputs."""
        return ["embedding", "attention", *self.heads]

    def forward(
        self,
        inputs: Tensor,
        lengths: Tensor | None = None,
        *,
        encoded: bool = False,
        references: Tensor | None = None,
        reference_lengths: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Score a batch of whole clips.

        Args:
            inputs: Features of shape (batch, frames, bands).
            lengths: Valid frames per clip, or None if there is no padding.
            encoded: If True, `inputs` is the encoder output and `lengths` counts its steps.
            references: For a speaker-conditioned network, the features of a neutral sample of
                each clip's speaker, shape (batch, reference_frames, bands).
            reference_lengths: Valid frames per reference; 0 for a clip that has none.

        Returns:
            The outputs of `classify`, with one row per clip.
        """
        if encoded:
            hidden = inputs
        else:
            speaker_embeddings = None
            if references is not None:
                speaker_embeddings = self.embed_references(references, reference_lengths)
            hidden, lengths = self.encode(inputs, lengths, speaker_embeddings)
        batch_size, step_count, _ = hidden.shape
        if lengths is None:
            lengths = torch.full((batch_size,), step_count, device=hidden.device)
        return self.classify(hidden, make_frame_mask(lengths, step_count)[:, None])

    def normalize_features(self, features: Tensor) -> Tensor:
        """Standardize `features` with the statistics of the training data."""
        return (features - self.feature_mean) / self.feature_spread

    def embed_references(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return the speaker embeddings of neutral samples, shape (batch, embedding width).

        Raises:
            ValueError: If the network has no `conditioner`.
        """
        if self.conditioner is None:
            raise ValueError("references require a network with encoder.speaker_conditioning")
        return self.conditioner.embed_references(self.normalize_features(features), lengths)

    def encode(
        self, features: Tensor, lengths: Tensor | None, speaker_embeddings: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return hidden states of shape (batch, steps, encoder.width), and their lengths.

        `speaker_embeddings`, from `embed_references`, applies only with a `conditioner`.
        """
        features = self.normalize_features(features)
        if self.conditioner is None:
            return self.encoder(features, lengths)
        if speaker_embeddings is None:
            speaker_embeddings = features.new_zeros(features.shape[0], SPEAKER_EMBEDDING_WIDTH)
        return self.encoder(features, lengths, self.conditioner(speaker_embeddings))

    def classify(self, hidden: Tensor, span_masks: Tensor) -> dict[str, Tensor]:
        """Pool and score spans of the encoder output.

        Args:
            hidden: Shape (batch, steps, encoder.width).
            span_masks: Boolean, shape (batch, spans, steps); True at the steps to pool.

        Returns:
            Tensors by `output_names`. "attention" has shape (batch, heads, steps) and describes
            the first span; the others have batch * spans rows.
        """
        combined = hidden if self.mix is None else self.mix(hidden)
        # These layers are cheap, and their softmaxes and variances need float32 precision.
        with torch.autocast(hidden.device.type, enabled=False):
            pooled, attention = self.pooling(combined.float(), span_masks)
            embedding = self.embedding(pooled)
            outputs = {name: head(embedding) for name, head in self.heads.items()}
            if self.probes:
                statistics, _ = self.probe_pooling(hidden.float(), span_masks)
                for name, probe in self.probes.items():
                    outputs[name] = (outputs[name] + probe(statistics)) / 2
        if "ratings" in outputs:
            outputs["ratings"] = outputs["ratings"] * self.rating_spread + self.rating_mean
        return {"embedding": embedding, "attention": attention, **outputs}
