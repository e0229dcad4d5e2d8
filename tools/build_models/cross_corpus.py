"""Leave-one-corpus-out fits of the bundled recipe, and the biases and calibration they yield."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from benchmarks.common.data import VALIDATION_CONVERSATIONS, VALIDATION_CORPORA, DataDirectory
from intone.audio import SAMPLE_RATE, read_audio
from intone.corpora import Clip, Corpus
from intone.evaluation.calibration import compute_mean_neutral_logits, fit_calibration
from intone.inference.postprocessing import compute_probabilities
from intone.models import ModelConfig
from intone.training import runs
from intone.training.data.collation import EncoderOutputCollator
from intone.training.data.features import sample_clips
from intone.training.fingerprint import RunFingerprint
from intone.training.learner import FitJob
from intone.training.neural import FittedNetwork, NeuralLearner
from intone.training.recipe import Recipe
from intone.training.tasks import Tasks
from intone.vad.segmenter import find_utterances
from tools.build_models.decision_rule import ScoredSet, fit_class_bias
from tools.build_models.shared_encoder import QuantizedEncoder, find_encoder_files

# The fraction of the validation conversations' speech time that must be classified as neutral.
# It is measured without the speaker baseline. A higher target costs UA and sadness recall.
TARGET_NEUTRAL_FRACTION = 0.77
_FRAGMENT_SECONDS = (0.3, 0.6, 1.2)
_FRAGMENTS_PER_DURATION = 60  # for each corpus
_HALF_CONFIDENCE_CANDIDATE_SECONDS = np.arange(0, 3.01, 0.1).round(1).tolist()


@dataclass(frozen=True)
class ValidationConversations:
    """The speech segments of the validation conversations.

    Attributes:
        clips: One clip per segment.
        weights: Proportional to duration within a conversation set. The sets have equal total
            weight, and all weights sum to 1.
    """

    clips: Sequence[Clip]
    weights: np.ndarray

    @classmethod
    def from_data_directory(cls, data: DataDirectory) -> ValidationConversations:
        clips = []
        weights = []
        for name in VALIDATION_CONVERSATIONS:
            durations = []
            for path in data.list_conversations(name):
                for utterance in find_utterances(read_audio(path)):
                    start, end = utterance.start, utterance.end
                    clips.append(Clip(path.stem, path, name, "neutral", start=start, end=end))
                    durations.append(end - start)
            seconds = np.array(durations)
            weights.extend(seconds / seconds.sum() / len(VALIDATION_CONVERSATIONS))
        return cls(clips, np.array(weights))

    def compute_neutral_bias(self, logits: np.ndarray, labels: Sequence[str]) -> np.ndarray:
        """Return the per-class bias under which TARGET_NEUTRAL_FRACTION of the time is neutral.

        Args:
            logits: One row for each of `clips`.
            labels: The class of each column.
        """
        is_neutral = np.array([label == "neutral" for label in labels])
        margins = logits[:, ~is_neutral].max(axis=1) - logits[:, labels.index("neutral")]
        order = np.argsort(margins)
        index = np.searchsorted(self.weights[order].cumsum(), TARGET_NEUTRAL_FRACTION)
        neutral_bias = margins[order][index : index + 2].mean()
        return np.where(is_neutral, neutral_bias, 0).astype(np.float32)

    def fit_class_bias(
        self,
        logits: np.ndarray,
        corpora: Mapping[str, tuple[Sequence[Clip], np.ndarray]],
        labels: Sequence[str],
    ) -> np.ndarray:
        """Fit the bias of every class.

        Args:
            logits: One row for each of `clips`.
            corpora: The clips and logits of MELD and of each acted corpus that is unseen.
            labels: The class of each column.
        """

        def build_scored_set(clips: Sequence[Clip], clip_logits: np.ndarray) -> ScoredSet:
            targets = np.array([labels.index(str(clip.label)) for clip in clips])
            return ScoredSet(clip_logits, targets, np.ones(len(clips)))

        acted = {name: build_scored_set(*scored) for name, scored in corpora.items()}
        meld = acted.pop("meld")
        conversations = replace(build_scored_set(self.clips, logits), weights=self.weights)
        return fit_class_bias(acted, conversations, meld, labels, TARGET_NEUTRAL_FRACTION)

    def compute_baseline_logits(
        self,
        logits: np.ndarray,
        acted_clips: Sequence[Clip],
        acted_logits: np.ndarray,
        labels: Sequence[str],
    ) -> list[float]:
        """Return the logits of a typical speaker, toward which the speaker baseline shifts.

        They are midway between the conversations' `logits` and those of the neutral `acted_clips`.
        `neutral_logits` would be a poor target: it rates all emotions as equally far from neutral
        speech, so a shift toward it suppresses sadness.
        """
        acted_mean = compute_mean_neutral_logits(acted_logits, acted_clips, labels)
        conversation_mean = self.weights @ logits
        conversation_mean -= conversation_mean.mean()
        return ((conversation_mean + acted_mean) / 2).round(4).tolist()


@dataclass(frozen=True)
class HeldOutScores:
    """The logits of a corpus's clips and fragments, from a network that was not trained on it."""

    clips: Sequence[Clip]
    logits: np.ndarray
    fragments: Sequence[Clip]
    fragment_logits: np.ndarray


def add_class_bias(model: FittedNetwork, bias: np.ndarray) -> None:
    """Add `bias` to the logits of `model`, which are the mean of its head's and its probe's."""
    for layer in (model.network.heads["logits"], model.network.probes["logits"]):
        layer_bias = layer.get_parameter("bias")
        layer_bias.data += layer_bias.new_tensor(bias)


class BundledFitter:
    """Fits `recipe` on subsets of `corpus`, with checkpoints under `work_directory`."""

    def __init__(
        self, data: DataDirectory, corpus: Corpus, recipe: Recipe, work_directory: Path
    ) -> None:
        self.audio_stats, _ = runs.validate_corpus(corpus)
        self.clips = self.audio_stats.usable
        self.recipe = recipe
        self.tasks = Tasks.from_clips(self.clips, corpus.ratings, recipe)
        self.learner = NeuralLearner(recipe, self.tasks, trim=True)
        if find_encoder_files():
            assert isinstance(self.learner.collator, EncoderOutputCollator)
            encoder = QuantizedEncoder(recipe.window_seconds)
            self.learner.collator.encoder_cache.replace_encoder(encoder, encoder.cache_key)
        self.conversations = ValidationConversations.from_data_directory(data)
        self.learner.prepare_clips([*self.clips, *self.conversations.clips])
        self._data = data
        fingerprint = RunFingerprint(recipe, (), [self.clips], self.audio_stats, self.tasks)
        digest = fingerprint.compute_digest(self.learner.content_digest)
        self._work_directory = work_directory / digest

    def fit_network(self, held_out_corpus: str | None = None) -> FittedNetwork:
        """Train without `held_out_corpus`, or resume that run. The logits have no class bias."""
        name = held_out_corpus or "final"
        clips = [clip for clip in self.clips if clip.corpus != held_out_corpus]
        return self.learner.fit(FitJob(name, clips, [], 0, self._work_directory / name))

    def score_held_out_corpus(self, model: FittedNetwork, corpus_name: str) -> HeldOutScores:
        """Score one corpus, and short fragments of some of its clips, with `model`."""
        clips = [clip for clip in self.clips if clip.corpus == corpus_name]
        fragments = self._extract_fragments(clips)
        return HeldOutScores(
            clips,
            self._compute_logits(model, clips),
            fragments,
            self._compute_logits(model, fragments),
        )

    def fit_class_bias(
        self, model: FittedNetwork, held_out_scores: Mapping[str, HeldOutScores]
    ) -> np.ndarray:
        """Fit the class bias on the held-out corpora and on `model`'s validation logits."""
        labels = self.tasks.labels
        corpora = {name: (scores.clips, scores.logits) for name, scores in held_out_scores.items()}
        for name in VALIDATION_CORPORA:
            clips = self._data.load_corpora(name, labels=tuple(labels)).clips
            corpora[name] = (clips, self._compute_logits(model, clips))
        conversation_logits = self._compute_logits(model, self.conversations.clips)
        return self.conversations.fit_class_bias(conversation_logits, corpora, labels)

    def compute_baseline_logits(
        self, model: FittedNetwork, clips: Sequence[Clip], logits: np.ndarray
    ) -> list[float]:
        """Return the speaker baseline's target, from `model` and the held-out acted `clips`."""
        conversation_logits = self._compute_logits(model, self.conversations.clips)
        return self.conversations.compute_baseline_logits(
            conversation_logits, clips, logits, self.tasks.labels
        )

    def _compute_logits(self, model: FittedNetwork, clips: Sequence[Clip]) -> np.ndarray:
        self.learner.prepare_clips(clips)
        return model.score_clips(clips)["logits"]

    def calibrate_config(
        self, config: ModelConfig, clips: Sequence[Clip], logits: np.ndarray
    ) -> ModelConfig:
        """Return `config` with a duration-dependent calibration fitted on cross-corpus `logits`."""
        speech_seconds = self.learner.inputs.measure_speech_seconds(clips)
        has_speech = speech_seconds > 0
        clips = list(compress(clips, has_speech))
        logits = logits[has_speech]
        speech_seconds = speech_seconds[has_speech]
        targets = np.array([config.labels.index(str(clip.label)) for clip in clips])
        _, corpus_indices = np.unique([clip.corpus for clip in clips], return_inverse=True)
        # Balance the corpora, then the classes.
        weights = 1 / np.bincount(corpus_indices)[corpus_indices]
        weights /= np.bincount(targets, weights)[targets]

        def compute_log_loss(candidate: ModelConfig) -> float:
            probabilities = compute_probabilities(
                logits - candidate.prior_logits, speech_seconds, candidate
            )
            return -weights @ np.log(probabilities[np.arange(len(clips)), targets])

        candidates = (
            fit_calibration(
                config,
                logits,
                clips,
                speech_seconds,
                reweighted_labels=["neutral"],
                cross_corpus=True,
                half_confidence_seconds=half_confidence_seconds,
            )
            for half_confidence_seconds in _HALF_CONFIDENCE_CANDIDATE_SECONDS
        )
        return min(candidates, key=compute_log_loss)

    def _extract_fragments(self, clips: Sequence[Clip]) -> list[Clip]:
        """Return short clips centered in the first speech span of a sample of `clips`."""
        fragments = []
        sampled_clips = sample_clips(clips, _FRAGMENTS_PER_DURATION * len(_FRAGMENT_SECONDS))
        for index, clip in enumerate(sampled_clips):
            speech_spans = self.learner.inputs.get_speech_spans(clip)
            if len(speech_spans) == 0:
                continue
            speech_start, speech_end = speech_spans[0] / SAMPLE_RATE
            duration = _FRAGMENT_SECONDS[index % len(_FRAGMENT_SECONDS)]
            if speech_end - speech_start > duration:
                start = round((speech_start + speech_end - duration) / 2, 2)
                corpus = f"fragments of {clip.corpus}"
                fragments.append(replace(clip, corpus=corpus, start=start, end=start + duration))
        return fragments
