"""Train the bundled speaker head, on data whose licenses allow commercial use.

The head is one linear map of the stem's block outputs, so the speaker embedding of a span is the
mean of the embeddings of its steps.
"""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, partial
from itertools import chain, pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import (
    COMMON_VOICE,
    INDOWAVE,
    READ_SPEECH,
    TRAINING_NOISE,
    DataDirectory,
    create_argument_parser,
)
from benchmarks.common.sampling import choose_item
from benchmarks.common.speech import load_trimmed_speech
from intone.audio import SAMPLE_RATE, Samples
from intone.augmentation.augmenter import AugmentationSettings, Augmenter
from intone.augmentation.voice import change_speed
from intone.corpora import Clip
from intone.diarization.embeddings import SPEAKER_HEAD_PATH, STEM_FEATURES, load_bundled_stem
from intone.features.vad import VAD_HOP_SAMPLES
from intone.nn.encoders.base import concatenate_layer_outputs
from intone.nn.export import export_onnx
from intone.nn.quantization import quantize_model
from intone.utils.parallel import get_default_thread_count, map_in_order
from intone.utils.progress import show_progress

# Only the acted corpora show a speaker's full range of variation, so they get the most crops.
CROPS_PER_SPEAKER = {
    "crema-d": 36,
    "jl-corpus": 50,
    "banglaser": 22,
    INDOWAVE: 22,
    "librispeech": 4,
    "speechocean762": 4,
    COMMON_VOICE: 5,
}
SPEED_FACTORS = (0.88, 1, 1.12)  # each perturbed copy of a speaker counts as another speaker
_EXTRA_CROP_COUNT_PROBABILITIES = (0.1, 0.2, 0.3, 0.4)
_MEAN_CROPS_PER_UTTERANCE = 3
_SPEAKER_CHANGE_PROBABILITY = 0.6
_CROP_SECONDS_RANGE = (0.8, 2.4)
_CROP_LOG10_RMS_RANGE = (-1.7, -1.3)
_STEM_POSITION_COUNT = 500
_POSITION_SAMPLE_COUNT = 200
_UTTERANCES_PER_POSITION_SAMPLE = 4
_CALIBRATION_STRIDE = 100

_LDA_WIDTH = 400
_EMBEDDING_WIDTH = 96
_LDA_SHRINKAGE = 0.02
# Averaging over a long turn removes phonetic variation but not emotion, so emotion is upweighted.
_EMOTION_COVARIANCE_WEIGHT = 20
_STEP_COUNT = 200
_BATCH_SIZE = 1000
_COSINE_SCALE = 20

_get_stem = cache(load_bundled_stem)

type SpeakerKey = tuple[str, str | None]  # corpus and speaker ID


class SpeakerHead(nn.Module):
    """Maps the stem's block outputs to one speaker embedding per step.

    Args:
        weight: Shape (embedding width, input width).
        bias: Shape (embedding width,).
        position_offsets: The mean projection at each position, which is subtracted.
    """

    def __init__(self, weight: Tensor, bias: Tensor, position_offsets: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.contiguous())
        self.bias = nn.Parameter(bias)
        self.position_offsets = nn.Buffer(position_offsets)

    def forward(self, *block_outputs: Tensor) -> Tensor:
        hidden = concatenate_layer_outputs(block_outputs)
        embeddings = functional.linear(hidden, self.weight, self.bias)
        return embeddings - self.position_offsets[: hidden.shape[1]]


class Crop(NamedTuple):
    clip: Clip
    speed: float
    samples: Samples


class EncodedCrop(NamedTuple):
    clip: Clip
    speed: float
    mean_hidden: Tensor


class UtteranceDataset:
    """Synthetic utterances of one to four concatenated speech crops.

    Concatenation exposes the stem to each speaker at any position and next to other speakers.
    The crops of an utterance share one augmentation, so that the channel does not identify them.
    """

    def __init__(self, speech: dict[Clip, Samples], noise_directory: Path) -> None:
        self._speech = speech
        self._clips_by_speaker: dict[SpeakerKey, list[Clip]] = defaultdict(list)
        for clip in speech:
            self._clips_by_speaker[clip.corpus, clip.speaker].append(clip)
        settings = AugmentationSettings(
            reverb_chance=0.2,
            microphone_chance=0.4,
            telephone_chance=0.5,
            noise_chance=0.4,
            noise_snr_db=(10, 35),
            noise_files=TRAINING_NOISE,
            noise_folder=str(noise_directory),
        )
        self._augmenter = Augmenter(settings)
        # For each utterance: the speaker of each crop, and the speed factor.
        self._specs: list[tuple[list[SpeakerKey], float]] = []
        rng = np.random.default_rng(0)
        for (corpus, crop_count), speed in product(CROPS_PER_SPEAKER.items(), SPEED_FACTORS):
            if corpus == COMMON_VOICE and speed != 1:  # it has enough real speakers
                continue
            speakers = [key for key in self._clips_by_speaker if key[0] == corpus]
            utterance_count = round(len(speakers) * crop_count / _MEAN_CROPS_PER_UTTERANCE)
            for _ in range(utterance_count):
                self._specs.append((_sample_speaker_sequence(speakers, rng), speed))

    def __len__(self) -> int:
        return len(self._specs)

    def synthesize_utterance(self, index: int) -> tuple[Samples, list[Crop]]:
        """Return the augmented audio of utterance `index`, and its crops. It is deterministic."""
        rng = np.random.default_rng(index)
        speakers, speed = self._specs[index]
        crops = [self._sample_crop(speaker, speed, rng) for speaker in speakers]
        samples = np.concatenate([crop.samples for crop in crops], dtype=np.float32)
        return self._augmenter(samples, rng), crops

    def compute_position_means(self) -> Tensor:
        """Return the mean hidden state at each position, shape (positions, width).

        This estimates the effect of Whisper's position embedding, which is unrelated to speakers.
        """
        shape = (_POSITION_SAMPLE_COUNT, _UTTERANCES_PER_POSITION_SAMPLE)
        index_groups = np.random.default_rng(0).integers(len(self), size=shape).tolist()
        total = torch.zeros(())
        for indices in show_progress(index_groups, "Computing position means"):
            samples = np.concatenate([self.synthesize_utterance(index)[0] for index in indices])
            samples = np.resize(samples, _STEM_POSITION_COUNT * VAD_HOP_SAMPLES)
            total = total + compute_hidden_states(samples)
        return total / len(index_groups)

    def encode_crops(self, index: int, position_means: Tensor) -> list[EncodedCrop]:
        """Return the mean hidden state of each crop of utterance `index`, less `position_means`."""
        samples, crops = self.synthesize_utterance(index)
        hidden = compute_hidden_states(samples)
        hidden -= position_means[: len(hidden)]
        boundaries = np.cumsum([0, *(len(crop.samples) for crop in crops)]) // VAD_HOP_SAMPLES
        return [
            EncodedCrop(crop.clip, crop.speed, hidden[start:end].mean(dim=0))
            for crop, (start, end) in zip(crops, pairwise(boundaries), strict=True)
        ]

    def _sample_crop(self, speaker: SpeakerKey, speed: float, rng: Generator) -> Crop:
        clip = choose_item(self._clips_by_speaker[speaker], rng)
        samples = self._speech[clip]
        length = int(SAMPLE_RATE * rng.uniform(*_CROP_SECONDS_RANGE) * speed)
        start = rng.integers(max(1, len(samples) - length))
        samples = samples[start : start + length]
        if speed != 1:
            samples = change_speed(samples, speed)
        rms = 10 ** rng.uniform(*_CROP_LOG10_RMS_RANGE)
        return Crop(clip, speed, samples / samples.std() * rms)


def _sample_speaker_sequence(speakers: Sequence[SpeakerKey], rng: Generator) -> list[SpeakerKey]:
    sequence = [choose_item(speakers, rng)]
    probabilities = _EXTRA_CROP_COUNT_PROBABILITIES
    for _ in range(rng.choice(len(probabilities), p=probabilities)):
        if rng.random() < _SPEAKER_CHANGE_PROBABILITY:
            sequence.append(choose_item(speakers, rng))
        else:
            sequence.append(sequence[-1])
    return sequence


def is_validation_clip(clip: Clip) -> bool:
    """Return whether `clip` is reserved for selecting the head and the diarization thresholds."""
    return zlib.crc32(str(clip.speaker).encode()) % 8 == 0


def load_clips(data: DataDirectory) -> list[Clip]:
    """Return the non-test clips of the corpora in CROPS_PER_SPEAKER, except Common Voice."""
    names = [name for name in CROPS_PER_SPEAKER if name != COMMON_VOICE]
    clips = [
        *data.load_corpora(*(name for name in names if name not in READ_SPEECH)).clips,
        *data.load_unlabeled_speech(*(name for name in names if name in READ_SPEECH)).clips,
    ]
    return [clip for clip in clips if not data.is_test_clip(clip)]


def run_stem(samples: Samples) -> dict[str, Tensor]:
    """Return the (1, steps, width) output of each block of the stem, by ONNX output name."""
    outputs = _get_stem()(STEM_FEATURES(samples))
    return {name: torch.from_numpy(output) for name, output in outputs.items()}


def compute_hidden_states(samples: Samples) -> Tensor:
    """Return the concatenated block outputs of the stem, shape (steps, width)."""
    return concatenate_layer_outputs(list(run_stem(samples).values()))[0]


def factorize_keys(keys: Iterable[Hashable]) -> Tensor:
    """Map each distinct key to an integer ID, in order of first occurrence."""
    ids: dict[Hashable, int] = {}
    return torch.tensor([ids.setdefault(key, len(ids)) for key in keys])


def compute_group_means(rows: Tensor, group_ids: Tensor) -> Tensor:
    """Return the mean of each row's group, with the shape of `rows`."""
    counts = torch.bincount(group_ids)[:, None]
    sums = torch.zeros(len(counts), rows.shape[1]).index_add_(0, group_ids, rows)
    return (sums / counts)[group_ids]


def fit_lda(rows: Tensor, speaker_ids: Tensor, emotion_ids: Tensor) -> Tensor:
    """Return the (width, _LDA_WIDTH) projection of a linear discriminant analysis of speakers."""
    speaker_means = compute_group_means(rows, speaker_ids)
    residuals = rows - speaker_means
    emotion_offsets = compute_group_means(residuals, emotion_ids)
    within_covariance = residuals.T.cov() + _EMOTION_COVARIANCE_WEIGHT * emotion_offsets.T.cov()
    within_covariance += _LDA_SHRINKAGE * torch.eye(len(within_covariance))
    whitening = torch.linalg.cholesky(within_covariance).inverse().T
    _, axes = torch.linalg.eigh(whitening.T @ speaker_means.T.cov() @ whitening)
    return whitening @ axes.flip(1)[:, :_LDA_WIDTH]


def fit_contrastive_projection(rows: Tensor, speaker_ids: Tensor) -> Tensor:
    """Return a (_LDA_WIDTH, _EMBEDDING_WIDTH) projection trained with a cosine contrastive loss."""
    projection = nn.Parameter(torch.eye(_LDA_WIDTH, _EMBEDDING_WIDTH))
    optimizer = torch.optim.Adam([projection], lr=1e-3)
    for _ in range(_STEP_COUNT):
        indices = torch.randperm(len(rows))[:_BATCH_SIZE]
        embeddings = functional.normalize(rows[indices] @ projection)
        is_same_speaker = speaker_ids[indices, None] == speaker_ids[indices]
        is_positive_pair = is_same_speaker.clone().fill_diagonal_(False)
        logits = _COSINE_SCALE * embeddings @ embeddings.T
        negative_logits = logits.masked_fill(is_same_speaker, -1e4).logsumexp(dim=1, keepdim=True)
        loss = functional.softplus(negative_logits - logits)[is_positive_pair].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return projection.detach()


def fit_speaker_head(crops: Sequence[EncodedCrop], position_means: Tensor) -> SpeakerHead:
    """Fit standardization, LDA and the contrastive projection, and fold them into one layer."""
    torch.manual_seed(0)
    speaker_ids = factorize_keys((crop.clip.speaker, crop.speed) for crop in crops)
    emotion_ids = factorize_keys((crop.clip.corpus, crop.clip.label, crop.speed) for crop in crops)
    rows = torch.stack([crop.mean_hidden for crop in crops])
    mean = rows.mean(dim=0)
    std = rows.std(dim=0)
    standardized = (rows - mean) / std
    lda_projection = fit_lda(standardized, speaker_ids, emotion_ids)
    contrastive_projection = fit_contrastive_projection(standardized @ lda_projection, speaker_ids)
    projection = lda_projection @ contrastive_projection / std[:, None]
    return SpeakerHead(projection.T, -mean @ projection, position_means @ projection)


def export_speaker_head(
    head: SpeakerHead, calibration_audio: Iterable[Samples], path: Path
) -> None:
    """Export `head` to the ONNX file `path`, and quantize it."""
    stem_outputs = [run_stem(samples) for samples in calibration_audio]
    export_onnx(head, stem_outputs[0], ["voice"], path)
    calibration_inputs = (
        {name: output.numpy() for name, output in outputs.items()} for outputs in stem_outputs
    )
    quantize_model(path, calibration_inputs)


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    clips = [clip for clip in load_clips(data) if not is_validation_clip(clip)]
    speech = load_trimmed_speech([*clips, *data.load_common_voice(held_out=False).clips])
    dataset = UtteranceDataset(speech, data.noise_directory)
    indices = range(len(dataset))
    torch.set_num_threads(1)  # utterances are encoded in parallel instead
    position_means = dataset.compute_position_means()
    crops_by_utterance = map_in_order(
        partial(dataset.encode_crops, position_means=position_means),
        show_progress(indices, "Encoding utterances"),
        get_default_thread_count(),
    )
    head = fit_speaker_head(list(chain.from_iterable(crops_by_utterance)), position_means)
    calibration_audio = (
        dataset.synthesize_utterance(index)[0] for index in indices[::_CALIBRATION_STRIDE]
    )
    export_speaker_head(head, calibration_audio, SPEAKER_HEAD_PATH)


if __name__ == "__main__":
    main()
