"""Evaluate an eGeMAPS + SVM baseline on the same folds as `benchmarks.own_corpus`.

Requires: pip install opensmile
"""

from collections.abc import Sequence

import numpy as np
import opensmile
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import CORPUS_BY_FOLD_FILE, DataDirectory, create_argument_parser
from benchmarks.common.results import save_results
from intone.audio import SAMPLE_RATE, normalize_level
from intone.corpora import Clip, Split
from intone.corpora.audio_stats import load_cached_audio, read_audio_stats
from intone.corpora.cache import ClipCache
from intone.corpora.protocols import SplitStrategy
from intone.evaluation import Predictions, evaluate_predictions

SVM_C_CANDIDATES = (1, 10)
PEAK_AMPLITUDE = 0.9
_CACHE_KEY = "egemaps"


def extract_features(clips: Sequence[Clip]) -> dict[Clip, np.ndarray]:
    """Return the eGeMAPS functionals of each clip, using the disk cache."""
    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02)
    cache = ClipCache()
    features = {}
    for clip in clips:
        values = cache.get(_CACHE_KEY, clip)
        if values is None:
            samples = PEAK_AMPLITUDE * normalize_level(load_cached_audio(clip, cache))
            values = np.nan_to_num(smile(samples, SAMPLE_RATE).ravel())
            cache.put(_CACHE_KEY, clip, values)
        features[clip] = values
    return features


def predict_test_labels(split: Split, features: dict[Clip, np.ndarray]) -> list[str]:
    """Select C on the validation clips, refit with them included, and classify the test clips."""

    def fit_svm(clips: Sequence[Clip], c_value: float) -> Pipeline:
        model = make_pipeline(StandardScaler(), SVC(C=c_value, class_weight="balanced"))
        return model.fit([features[clip] for clip in clips], [clip.label for clip in clips])

    def compute_validation_accuracy(c_value: float) -> float:
        model = fit_svm(split.train, c_value)
        clips = split.validation
        return model.score([features[clip] for clip in clips], [clip.label for clip in clips])

    best_c_value = max(SVM_C_CANDIDATES, key=compute_validation_accuracy)
    model = fit_svm([*split.train, *split.validation], best_c_value)
    return list(model.predict([features[clip] for clip in split.test]))


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    results = {}
    for folds_name, corpus_name in CORPUS_BY_FOLD_FILE.items():
        audio_stats = read_audio_stats(data.load_corpora(corpus_name).clips)
        features = extract_features(audio_stats.usable)
        strategy = SplitStrategy(folds=data.get_folds_path(folds_name))
        plan = strategy(audio_stats.usable, audio_stats.duplicate_ids)
        test_clips = []
        predicted_labels = []
        for split in plan.splits:
            test_clips += split.test
            predicted_labels += predict_test_labels(split, features)
        labels = sorted({str(clip.label) for clip in test_clips})
        one_hot_scores = np.equal.outer(predicted_labels, labels).astype(float)
        predictions = Predictions(test_clips, labels, one_hot_scores)
        evaluation = evaluate_predictions(predictions, plan.protocol.to_text())
        results[folds_name] = evaluation.to_summary_dict()
    save_results("egemaps", results)


if __name__ == "__main__":
    main()
