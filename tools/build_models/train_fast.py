"""Distill `fast` from `commercial` and write it into the package. Rerun to resume."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import (
    COMMERCIAL_CORPORA,
    READ_SPEECH,
    SIX_EMOTIONS,
    DataDirectory,
    create_argument_parser,
)
from intone.audio import Samples
from intone.augmentation.augmenter import Augmenter
from intone.corpora import Clip
from intone.corpora.audio_stats import read_audio_stats
from intone.evaluation.overlap import describe_training_data, record_training_hashes
from intone.models import BUNDLED_DIRECTORY, ModelConfig
from intone.models.provenance import inherit_provenance
from intone.models.store import NETWORK_FILE
from intone.nn.encoders.whisper import WhisperEncoder
from intone.nn.export import export_network
from intone.nn.network import Network
from intone.training.data.collation import EncoderOutputCollator
from intone.training.data.features import ClipInputs
from intone.training.data.frozen_encoder import FrozenEncoder
from intone.training.data.unlabeled import segment_unlabeled_speech
from intone.training.neural import FittedNetwork
from intone.utils.progress import show_progress
from tools.build_models.cross_corpus import BundledFitter, add_class_bias
from tools.build_models.shared_encoder import truncate_position_embedding
from tools.build_models.student import (
    COMPONENT_COUNT,
    ENCODER_BLOCKS,
    ENCODER_NAME,
    Example,
    Student,
    standardize_hidden_states,
    train_student,
)
from tools.build_models.train_bundled import WORK_DIRECTORY, create_fitter, get_class_bias_path
from tools.build_models.training_data import load_bundled_recipe

TEACHER_NAME = "commercial"
STEP_COUNT = 3200
AUGMENTATION_PROBABILITY = 0.6
AUGMENTATION_OVERRIDES = {"augmentation.speed_chance": 0.3, "augmentation.formant_chance": 0.2}
DESCRIPTION = (
    "Six emotions, distilled from commercial. It runs on the encoder of OpenAI's Whisper base "
    "(Radford et al. 2022)."
)


def load_distillation_clips(data: DataDirectory) -> list[Clip]:
    """Return every non-test clip whose license allows commercial use, whatever its label."""
    acted = data.load_corpora(*COMMERCIAL_CORPORA)
    recipe = load_bundled_recipe(data, {"ordinary.max_clips": 10**6})
    read_speech = segment_unlabeled_speech(
        data.load_unlabeled_speech(*READ_SPEECH), recipe, SIX_EMOTIONS
    )
    return [*(clip for clip in acted.clips if not data.is_test_clip(clip)), *read_speech.clips]


def compute_sampling_probabilities(clips: Sequence[Clip]) -> np.ndarray:
    """Weight each corpus by the square root of its size, halved for unlabeled speech."""
    corpus_sizes = Counter(clip.corpus for clip in clips)
    weights = np.array([corpus_sizes[clip.corpus] ** -0.5 for clip in clips])
    weights[[clip.is_pseudo_labeled for clip in clips]] /= 2
    return weights / weights.sum()


def compute_principal_components(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the variances and the axes of the top COMPONENT_COUNT components of centered rows."""
    variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
    return variances[-COMPONENT_COUNT:], axes[:, -COMPONENT_COUNT:]


@torch.no_grad()
def generate_examples(
    fitter: BundledFitter, teacher: FittedNetwork, extra_clips: Sequence[Clip]
) -> Iterator[Example]:
    """Yield the teacher's outputs for its training clips, and then for `extra_clips`.

    The encoder outputs of the training clips are read from the cache.
    """
    network = teacher.network.eval()
    inputs = fitter.learner.inputs
    assert isinstance(fitter.learner.collator, EncoderOutputCollator)
    encoder_cache = fitter.learner.collator.encoder_cache

    sampled_states = torch.cat([teacher.encode_clip(clip) for clip in teacher.calibration_clips])
    variances, axes = compute_principal_components(
        standardize_hidden_states(network, sampled_states)
    )
    hidden_projection = axes / variances.mean().sqrt()

    # Clip means vary along other axes than hidden states: speaker and style rather than phonemes.
    statistics = np.stack([encoder_cache.get_statistics(clip, 0) for clip in fitter.clips])
    clip_means = torch.from_numpy(statistics[:, : network.encoder.width])
    clip_means = standardize_hidden_states(network, clip_means)
    variances, axes = compute_principal_components(clip_means)
    mean_projection = axes / variances**0.25
    mean_projection /= (clip_means @ mean_projection).std()

    encoder = FrozenEncoder(network.encoder, fitter.recipe.window_seconds)
    encoder_outputs = chain(
        (encoder_cache.get_steps(clip, 0) for clip in fitter.clips),
        encoder(map(inputs.load_audio, extra_clips)),
    )
    clips = show_progress([*fitter.clips, *extra_clips], "Running the teacher")
    for clip, encoder_output in zip(clips, encoder_outputs, strict=True):
        hidden = torch.from_numpy(encoder_output).float()
        outputs = network(hidden[None], encoded=True)
        clip_targets = {name: outputs[name][0] for name in ("embedding", "logits", "ratings")}
        clip_targets["logits"] -= clip_targets["logits"].mean()
        mean = standardize_hidden_states(network, hidden.mean(dim=0))
        clip_targets["mean"] = mean @ mean_projection
        hidden_targets = standardize_hidden_states(network, hidden) @ hidden_projection
        yield Example(inputs.load_audio(clip), hidden_targets.half(), clip_targets)


@torch.no_grad()
def encode_clips(network: Network, inputs: ClipInputs, clips: Sequence[Clip]) -> Iterator[Tensor]:
    """Yield the (steps, width) encoder output of each clip, computed without padding."""
    for clip in clips:
        features = torch.from_numpy(inputs.load_features(clip))
        hidden, _ = network.encode(features[None], None)
        yield hidden[0]


def create_student(teacher: FittedNetwork, inputs: ClipInputs) -> Student:
    """Return a seeded student, with its encoder's output statistics initialized."""
    torch.manual_seed(0)
    student = Student(teacher.network)
    network = student.network
    hidden = torch.cat(list(encode_clips(network, inputs, teacher.calibration_clips)))
    assert network.mix is not None
    network.mix.mean.copy_(hidden.mean(dim=0))
    network.mix.spread.copy_(hidden.std(dim=0))
    return student


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    corpus, fitter = create_fitter(data, TEACHER_NAME)
    inputs = fitter.learner.inputs
    teacher = fitter.fit_network()
    add_class_bias(teacher, np.load(get_class_bias_path(TEACHER_NAME)))
    teacher_spans = {(clip.path, clip.start, clip.end) for clip in fitter.clips}
    audio_stats = read_audio_stats(load_distillation_clips(data), keep_audio=True)
    extra_clips = [
        clip
        for clip in audio_stats.usable
        if (clip.path, clip.start, clip.end) not in teacher_spans
    ]

    recipe = load_bundled_recipe(data, AUGMENTATION_OVERRIDES)
    augmenter = Augmenter(recipe.augmentation)

    def augment_samples(samples: Samples, rng: np.random.Generator) -> Samples:
        return augmenter(samples, rng) if rng.random() < AUGMENTATION_PROBABILITY else samples

    student = create_student(teacher, inputs)
    train_student(
        student,
        generate_examples(fitter, teacher, extra_clips),
        compute_sampling_probabilities([*fitter.clips, *extra_clips]),
        augment_samples,
        STEP_COUNT,
        WORK_DIRECTORY / "student.pt",
    )
    network = student.network.eval()

    directory = BUNDLED_DIRECTORY / "fast"
    directory.mkdir(exist_ok=True)
    assert isinstance(network.encoder, WhisperEncoder)
    truncate_position_embedding(network.encoder, recipe.window_seconds)
    calibration_features = inputs.iterate_calibration_features(
        teacher.calibration_clips, recipe.window_seconds
    )
    export_network(network, directory / NETWORK_FILE, calibration_features)

    teacher_directory = BUNDLED_DIRECTORY / TEACHER_NAME
    config = replace(
        ModelConfig.read(teacher_directory),
        stem_file="",
        encoder_file="",
        description=DESCRIPTION,
        training_data=describe_training_data(corpus.sources, audio_stats.usable, audio_stats),
        scores=[],
        recipe={
            "distilled_from": TEACHER_NAME,
            "encoder": ENCODER_NAME,
            "blocks": ENCODER_BLOCKS,
            "steps": STEP_COUNT,
        },
    )
    config.write(directory)
    record_training_hashes(audio_stats.usable, audio_stats, directory)
    inherit_provenance(directory, teacher_directory)


if __name__ == "__main__":
    main()
