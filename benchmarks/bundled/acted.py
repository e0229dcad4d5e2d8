"""Evaluation of a model on acted emotion corpora, with speakers that it was not trained on."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.bundled.conversational import (
    DECISION_SETTINGS,
    DecisionSettings,
    classify_segments,
)
from benchmarks.common.clips import group_by_speaker, load_test_clips
from benchmarks.common.data import RESEARCH_CORPORA, TEST_NOISE, DataDirectory
from benchmarks.common.sampling import sample_items
from intone.audio import SAMPLE_RATE, Samples
from intone.augmentation.conditions import Conditions
from intone.corpora import Clip
from intone.corpora.audio_stats import load_cached_audio
from intone.corpora.cache import ClipCache
from intone.corpora.speaker_overlap import EvaluationProtocol, SpeakerOverlap
from intone.evaluation import Evaluation, Predictions, evaluate_predictions
from intone.inference.pipeline import ScoredRecording
from intone.recognizer import Recognizer
from intone.results import Result
from intone.utils.parallel import map_in_order
from intone.utils.progress import show_progress

ENROLLMENT_SEED_COUNT = 5
ENROLLMENT_CLIP_COUNT = 3
DEGRADED_CLIP_COUNT = 500
CONFIDENCE_THRESHOLDS = (0, 0.4, 0.5, 0.6, 0.7, 0.8)
# The exclusive upper bound of each bin, in seconds of speech.
DURATION_BINS = {"under 0.7 s": 0.7, "0.7 to 1.5 s": 1.5, "1.5 to 2.5 s": 2.5, "over 2.5 s": np.inf}


class ScoredCorpus:
    """One network pass over `clips`, whose outputs are reused under any profile or priors.

    Args:
        recognizer: The model to evaluate.
        clips: The test clips.
        conditions: A degradation to apply to each clip before it is scored.
    """

    def __init__(
        self, recognizer: Recognizer, clips: Sequence[Clip], conditions: Conditions | None = None
    ) -> None:
        self._recognizer = recognizer
        self._clips = clips
        self._cache = ClipCache()

        def score_samples(samples: Samples) -> ScoredRecording:
            if conditions is not None:
                samples = conditions(samples)
            return recognizer.score(samples, SAMPLE_RATE, threads=1)

        recordings = map_in_order(score_samples, map(self._load_audio, clips), recognizer.threads)
        recordings = show_progress(recordings, "Scoring", len(clips))
        self._recordings = dict(zip(clips, recordings, strict=True))
        self.results = self._classify_clips(recognizer)

    def evaluate_results(self, results: dict[Clip, Result]) -> Evaluation:
        """Compute the metrics of `results`. A clip without speech counts as an error."""
        labels = self._recognizer.labels
        scores = [
            [result.scores.get(label, np.nan) for label in labels] for result in results.values()
        ]
        predictions = Predictions(list(results), labels, np.array(scores))
        return evaluate_predictions(predictions, protocol="")

    def compute_uniform_prior_ua(self) -> float | None:
        adapted = self._recognizer.adapted(priors=dict.fromkeys(self._recognizer.labels, 1))
        return self.evaluate_results(self._classify_clips(adapted)).ua

    def compute_coverage(self) -> dict[str, list]:
        """Return, by confidence threshold, the fraction of clips retained and their accuracy."""
        coverage = {}
        for threshold in CONFIDENCE_THRESHOLDS:
            is_correct = [
                result.emotion == clip.label
                for clip, result in self.results.items()
                if (result.confidence or 0) >= threshold
            ]
            accuracy = np.mean(is_correct) if is_correct else None
            coverage[str(threshold)] = [len(is_correct) / len(self.results), accuracy]
        return coverage

    def compute_anger_recall(self, settings: DecisionSettings) -> float:
        """Return the fraction of angry clips in which any segment is classified as anger."""
        is_detected = []
        for clip, recording in self._recordings.items():
            if clip.label == "anger":
                segments = classify_segments(self._recognizer, [recording], settings)
                is_detected.append(any(segment.emotion == "anger" for segment in segments))
        return float(np.mean(is_detected))

    def compute_group_metrics(self, get_group: Callable[[Clip], str | None]) -> dict[str, dict]:
        """Return the metrics of each group. Clips without a group are skipped."""
        results_by_group = defaultdict(dict)
        for clip, result in self.results.items():
            if group := get_group(clip):
                results_by_group[group][clip] = result
        metrics = {}
        for group, results in results_by_group.items():
            evaluation = self.evaluate_results(results)
            metrics[group] = {
                "ua": evaluation.ua,
                "wa": evaluation.wa,
                "confidence": np.mean([result.confidence or 0 for result in results.values()]),
                "clips": len(results),
            }
        return metrics

    def get_duration_bin(self, clip: Clip) -> str | None:
        """Return the key of DURATION_BINS for `clip`, or None if it has no speech."""
        speech_seconds = self.results[clip].speech_seconds
        if not speech_seconds:
            return None
        return next(name for name, limit in DURATION_BINS.items() if speech_seconds < limit)

    def evaluate_enrollment(self, seed: int) -> list:
        """Return the UA without and with speaker profiles, excluding the enrollment clips."""
        rng = np.random.default_rng(seed)
        recognizers_by_speaker = {}
        excluded_clips = set()
        for speaker, clips in sorted(group_by_speaker(self._clips).items()):
            neutral_clips = [
                clip
                for clip in clips
                if clip.label == "neutral" and self._recordings[clip].segments
            ]
            enrollment_clips = sample_items(neutral_clips, ENROLLMENT_CLIP_COUNT, rng)
            excluded_clips.update(enrollment_clips)
            waveforms = [self._load_audio(clip) for clip in enrollment_clips]
            profile = self._recognizer.enroll(*waveforms, sample_rate=SAMPLE_RATE)
            recognizers_by_speaker[speaker] = self._recognizer.adapted(profile)
        test_clips = [clip for clip in self._clips if clip not in excluded_clips]
        without_profile = {clip: self.results[clip] for clip in test_clips}
        with_profile = {
            clip: recognizers_by_speaker[str(clip.speaker)].summarise(self._recordings[clip])
            for clip in test_clips
        }
        return [self.evaluate_results(without_profile).ua, self.evaluate_results(with_profile).ua]

    def compute_arousal_by_intensity(self) -> dict[str, dict]:
        """Return, by emotion, the mean arousal of RAVDESS's two intensity levels and their AUC."""
        arousal_by_label = defaultdict(lambda: defaultdict(list))
        for clip, result in self.results.items():
            if result.ratings and clip.label != "neutral":
                level = clip.get_value("level")
                arousal_by_label[clip.label][level].append(result.ratings["arousal"])
        metrics = {}
        for label, arousal_by_level in sorted(arousal_by_label.items()):
            strong = arousal_by_level["strong"]
            normal = arousal_by_level["normal"]
            metrics[label] = {
                "strong": float(np.mean(strong)),
                "normal": float(np.mean(normal)),
                "auc": mannwhitneyu(strong, normal).statistic / (len(strong) * len(normal)),
            }
        return metrics

    def compute_mean_ratings(self) -> dict[str, list[float]]:
        """Return the mean of each predicted rating, by true label."""
        ratings_by_label = defaultdict(list)
        for clip, result in self.results.items():
            if result.ratings:
                ratings_by_label[clip.label].append(list(result.ratings.values()))
        return {
            label: np.mean(ratings, axis=0).tolist()
            for label, ratings in sorted(ratings_by_label.items())
        }

    def _load_audio(self, clip: Clip) -> Samples:
        return load_cached_audio(clip, self._cache)

    def _classify_clips(self, recognizer: Recognizer) -> dict[Clip, Result]:
        return {clip: recognizer.summarise(scored) for clip, scored in self._recordings.items()}


def get_age_group(clip: Clip) -> str:
    age = clip.get_number("age")
    if age < 30:
        return "aged 20 to 29"
    if age < 45:
        return "aged 30 to 44"
    return "aged 45 and over"


def describe_protocol(corpus_name: str) -> str:
    is_crema_d = corpus_name == "crema-d"
    test_set = "fold 1 of crema-d-speakers" if is_crema_d else f"never trained on {corpus_name}"
    method = (test_set, "predictions over all model classes")
    return EvaluationProtocol(method, SpeakerOverlap.INDEPENDENT).to_text()


def evaluate_acted_corpus(data: DataDirectory, recognizer: Recognizer, corpus_name: str) -> dict:
    """Return the entry of `corpus_name` in results/bundled.json."""
    clips = [clip for clip in load_test_clips(data, corpus_name) if clip.label in recognizer.labels]
    corpus = ScoredCorpus(recognizer, clips)
    evaluation = corpus.evaluate_results(corpus.results)
    results = evaluation.to_summary_dict() | {
        "protocol": describe_protocol(corpus_name),
        "calibration_error": evaluation.calibration_error,
        "ua_with_even_priors": corpus.compute_uniform_prior_ua(),
        "no_speech": sum(evaluation.no_speech) / evaluation.clips,
        "recall": {label: scores["recall"] for label, scores in evaluation.per_class.items()},
        "coverage": corpus.compute_coverage(),
        "anger_caught": {
            name: corpus.compute_anger_recall(settings)
            for name, settings in DECISION_SETTINGS.items()
        },
        "lengths": corpus.compute_group_metrics(corpus.get_duration_bin),
        "ratings": corpus.compute_mean_ratings(),
    }
    if corpus_name == "crema-d":
        metrics_by_gender = corpus.compute_group_metrics(lambda clip: clip.get_value("gender"))
        results["groups"] = metrics_by_gender | corpus.compute_group_metrics(get_age_group)
    if corpus_name == "ravdess":
        results["arousal"] = corpus.compute_arousal_by_intensity()

    # A non-commercial model was trained on the research corpora, so CREMA-D replaces them here.
    replaces_research_corpora = corpus_name == "crema-d" and recognizer.config.non_commercial
    if corpus_name in RESEARCH_CORPORA or replaces_research_corpora:
        ua_pairs = [corpus.evaluate_enrollment(seed) for seed in range(ENROLLMENT_SEED_COUNT)]
        results["enrolment"] = np.mean(ua_pairs, axis=0).tolist()
        conditions_by_name = {
            "telephone": Conditions(["telephone"]),
            "noise": Conditions(["noise=10"], data.noise_directory / TEST_NOISE),
        }
        sampled_clips = sample_items(clips, DEGRADED_CLIP_COUNT, np.random.default_rng(0))
        clean_results = {clip: corpus.results[clip] for clip in sampled_clips}
        results["clean_sample"] = corpus.evaluate_results(clean_results).ua
        for name, conditions in conditions_by_name.items():
            degraded = ScoredCorpus(recognizer, sampled_clips, conditions)
            results[name] = degraded.evaluate_results(degraded.results).ua
    return results
