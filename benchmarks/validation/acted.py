"""UA and recall on labeled corpora, each scored by a model that was not trained on it."""

import logging
from collections.abc import Sequence

import numpy as np

import intone
from benchmarks.common.data import (
    ACTED_CORPORA,
    VALIDATION_CORPORA,
    DataDirectory,
    get_held_out_model_directory,
)
from intone.corpora import Clip
from intone.recognizer import Recognizer
from intone.results import Result
from intone.training.data.features import sample_clips
from intone.utils.progress import show_progress

logger = logging.getLogger(__name__)

# A larger acted corpus is sampled, with a fixed seed.
MAX_ACTED_CLIP_COUNT = 1500


def evaluate_unseen_corpora(data: DataDirectory, model_name: str) -> dict[str, dict]:
    """Return the scores of each corpus that has a model to which it is unseen.

    A training corpus is scored by the leave-one-corpus-out model that `train_bundled` left in the
    cache, and is skipped if there is none.
    """
    bundled_recognizer = intone.load(model_name)
    training_corpora = {source["name"] for source in bundled_recognizer.config.training_data}
    results = {}
    for name in (*ACTED_CORPORA, *VALIDATION_CORPORA):
        held_out_directory = get_held_out_model_directory(model_name, name)
        if name not in training_corpora:
            recognizer = bundled_recognizer
        elif held_out_directory.is_dir():
            recognizer = intone.load(held_out_directory)
        else:
            logger.warning("skipping %s: %s does not exist", name, held_out_directory)
            continue
        corpus = data.load_corpora(name, labels=tuple(recognizer.labels))
        clips = [clip for clip in corpus.clips if not data.is_test_clip(clip)]
        if name in ACTED_CORPORA:
            clips = sample_clips(clips, MAX_ACTED_CLIP_COUNT)
        results[name] = evaluate_clips(recognizer, clips)
    return results


def evaluate_clips(recognizer: Recognizer, clips: Sequence[Clip]) -> dict:
    """Return the UA, the recalls and the false anger rate. No detected speech is an error."""
    results = recognizer.predict_all(clip.path for clip in clips)
    predictions = np.array(
        [
            result.emotion if isinstance(result, Result) else None
            for result in show_progress(results, f"Scoring {clips[0].corpus}", len(clips))
        ]
    )
    targets = np.array([clip.label for clip in clips])
    recalls = {
        label: float(np.mean(predictions[targets == label] == label))
        for label in recognizer.labels
        if label in targets
    }
    scores = {"clips": len(clips), "ua": float(np.mean(list(recalls.values()))), "recall": recalls}
    if "neutral" in recalls:
        scores["neutral_as_anger"] = float(np.mean(predictions[targets == "neutral"] == "anger"))
    return scores
