"""Measure `adapt`'s gain from a few labels, and compare `label`'s selection with random sampling.

For each seed, half of a corpus's speakers provide the labels, and the other half are the test set.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

import intone
from benchmarks.common.clips import load_test_clips
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import SIX_EMOTIONS, DataDirectory, create_argument_parser
from benchmarks.common.metrics import compute_ua
from benchmarks.common.results import save_results
from intone.adaptation.active_learning import select_by_margin
from intone.adaptation.examples import extract_examples
from intone.adaptation.ridge import build_identity_adapter, compute_parent_scores, fit_adapter
from intone.corpora import Clip
from intone.evaluation.metrics import factorize
from intone.recognizer import Recognizer
from intone.training.data.features import sample_clips

CORPORA = ("ravdess", "nemo", "emospeech")
MAX_CLIPS_PER_CORPUS = 1200
SEED_COUNT = 10
LABELS_PER_CLASS = (2, 5, 10, 20)
POOL_SIZE = 600
POOL_NEUTRAL_FRACTION = 0.8
LABEL_BUDGETS = (30, 60, 100)
_NO_PREDICTION = -1


class AdaptationDataset:
    """A model's outputs for one corpus.

    Attributes:
        examples: The outputs for the clips with speech.
        labels: The class names.
        targets: Each clip's class index. Clips with speech come first, as in `examples`.
    """

    def __init__(self, recognizer: Recognizer, clips: Sequence[Clip]) -> None:
        speech_clips, self.examples = extract_examples(recognizer, clips)
        speech_clip_set = set(speech_clips)
        clips = [*speech_clips, *(clip for clip in clips if clip not in speech_clip_set)]
        self.config = recognizer.config
        self.labels = sorted({str(clip.label) for clip in clips})
        self.targets = np.array([self.labels.index(str(clip.label)) for clip in clips])
        self._speaker_ids = factorize([clip.speaker for clip in clips])
        self._speech_clip_count = len(speech_clips)

    def split_speakers(self, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return training and test indices with disjoint speakers. Training clips have speech."""
        speaker_count = self._speaker_ids.max() + 1
        training_speakers = rng.permutation(speaker_count)[: speaker_count // 2]
        is_training = np.isin(self._speaker_ids, training_speakers)
        return np.flatnonzero(is_training[: self._speech_clip_count]), np.flatnonzero(~is_training)

    def compute_adapted_logits(
        self, labeled_indices: Sequence[int] | np.ndarray, scored_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Fit an adapter on `labeled_indices`, and score `scored_indices` or else all examples."""
        adapter = build_identity_adapter(self.config, self.labels, self.examples.features.shape[1])
        if len(labeled_indices):
            targets = self.targets[labeled_indices]
            adapter = fit_adapter(adapter, self.examples[labeled_indices], targets)
        examples = self.examples if scored_indices is None else self.examples[scored_indices]
        return adapter(examples.logits, examples.features)

    def compute_test_ua(self, scores: np.ndarray, test_indices: np.ndarray) -> float:
        """Return the UA of the examples' `scores`. A clip without speech counts as an error."""
        predictions = np.full(len(self.targets), _NO_PREDICTION)
        predictions[: len(scores)] = scores.argmax(axis=1)
        return compute_ua(self.targets[test_indices], predictions[test_indices])


def evaluate_adaptation(dataset: AdaptationDataset) -> dict[str, float]:
    """Return the mean UA without adaptation, and with each of LABELS_PER_CLASS."""
    parent_scores = compute_parent_scores(dataset.config, dataset.labels, dataset.examples)
    uniform_prior_logits = dataset.compute_adapted_logits([])
    ua_by_setting = defaultdict(list)
    for seed in range(SEED_COUNT):
        rng = np.random.default_rng(seed)
        train_indices, test_indices = dataset.split_speakers(rng)
        indices_by_class = [
            rng.permutation(train_indices[dataset.targets[train_indices] == class_index])
            for class_index in range(len(dataset.labels))
        ]
        scores_by_setting = {"as shipped": parent_scores, "even priors": uniform_prior_logits}
        for count in LABELS_PER_CLASS:
            labeled_indices = np.concatenate([indices[:count] for indices in indices_by_class])
            scores_by_setting[str(count)] = dataset.compute_adapted_logits(labeled_indices)
        for setting, scores in scores_by_setting.items():
            ua_by_setting[setting].append(dataset.compute_test_ua(scores, test_indices))
    return {setting: float(np.mean(values)) for setting, values in ua_by_setting.items()}


def sample_imbalanced_pool(
    dataset: AdaptationDataset, indices: np.ndarray, rng: Generator
) -> np.ndarray:
    """Return a shuffled sample of `indices` in which POOL_NEUTRAL_FRACTION are neutral.

    The corpora have too few neutral clips for this, so each is repeated several times.
    """
    is_neutral = dataset.targets[indices] == dataset.labels.index("neutral")
    emotional_fraction = 1 - POOL_NEUTRAL_FRACTION
    max_emotional_count = round(POOL_SIZE * emotional_fraction)
    emotional_indices = rng.permutation(indices[~is_neutral])[:max_emotional_count]
    neutral_count = round(len(emotional_indices) * POOL_NEUTRAL_FRACTION / emotional_fraction)
    neutral_indices = np.resize(rng.permutation(indices[is_neutral]), neutral_count)
    return rng.permutation(np.concatenate([emotional_indices, neutral_indices]))


def simulate_active_learning(dataset: AdaptationDataset, pool: np.ndarray) -> np.ndarray:
    """Return the elements of `pool` in the order in which `intone label` would query them."""
    unique_indices, inverse_indices = np.unique(pool, return_inverse=True)
    queried_positions = []
    for query_count in range(max(LABEL_BUDGETS)):
        unlabeled_positions = np.setdiff1d(np.arange(len(pool)), queried_positions)
        logits = dataset.compute_adapted_logits(pool[queried_positions], unique_indices)
        position, _ = select_by_margin(logits[inverse_indices], unlabeled_positions, query_count)
        queried_positions.append(position)
    return pool[queried_positions]


def evaluate_active_learning(dataset: AdaptationDataset) -> dict[str, float]:
    """Return the mean UA at each of LABEL_BUDGETS, for active and for random selection."""
    ua_by_setting = defaultdict(list)
    for seed in range(SEED_COUNT):
        rng = np.random.default_rng(seed)
        train_indices, test_indices = dataset.split_speakers(rng)
        pool = sample_imbalanced_pool(dataset, train_indices, rng)
        query_orders = {
            "chosen": simulate_active_learning(dataset, pool),
            "random": rng.permutation(pool),
        }
        for method, query_order in query_orders.items():
            for budget in LABEL_BUDGETS:
                logits = dataset.compute_adapted_logits(query_order[:budget])
                ua = dataset.compute_test_ua(logits, test_indices)
                ua_by_setting[f"{budget} {method}"].append(ua)
    return {setting: float(np.mean(values)) for setting, values in ua_by_setting.items()}


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    results = defaultdict(dict)
    for corpus_name in CORPORA:
        clips = [clip for clip in load_test_clips(data, corpus_name) if clip.label in SIX_EMOTIONS]
        clips = sample_clips(clips, MAX_CLIPS_PER_CORPUS)
        datasets = {
            model_name: AdaptationDataset(intone.load(model_name), clips)
            for model_name in ("commercial", "fast")
        }
        for model_name, dataset in datasets.items():
            results[model_name][corpus_name] = evaluate_adaptation(dataset)
        results["choices"][corpus_name] = evaluate_active_learning(datasets["commercial"])
    save_results("few-labels", results)


if __name__ == "__main__":
    main()
