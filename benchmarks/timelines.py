"""Evaluate segmentation and change detection, on recordings spliced from unseen speakers' clips."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, pairwise

import numpy as np
from numpy.random import Generator

import intone
from benchmarks.common.clips import group_by_speaker, load_test_clips
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import TEST_NOISE, DataDirectory, create_argument_parser
from benchmarks.common.dialogues import SPEECH_RMS
from benchmarks.common.metrics import compute_ua
from benchmarks.common.results import save_results
from benchmarks.common.sampling import choose_item, shuffle_items
from benchmarks.common.speech import extract_speech
from intone.audio import SAMPLE_RATE, Samples, normalize_level
from intone.augmentation import effects
from intone.augmentation.augmenter import load_noises
from intone.corpora import Clip
from intone.corpora.audio_stats import load_cached_audio, read_audio_stats
from intone.corpora.cache import ClipCache
from intone.recognizer import Recognizer
from intone.results import Segment, Span

CLIPS_PER_RECORDING = 10
GAP_SECONDS_RANGE = (0.6, 2.0)
SNRS_DB = (30, 20, 10)
PAIR_COUNT = 500
CHANGE_TOLERANCE_SECONDS = 1


def trim_and_normalize(samples: Samples) -> Samples:
    """Return the speech in `samples` at SPEECH_RMS, so that no silence or level marks a splice.

    Audio in which the VAD finds no speech is kept whole.
    """
    speech = extract_speech(samples)
    speech = normalize_level(speech if len(speech) else samples)
    return SPEECH_RMS * speech / speech.std()


def compute_clip_ua(predictions: Mapping[Clip, str | None]) -> float:
    return compute_ua(
        [str(clip.label) for clip in predictions], list(map(str, predictions.values()))
    )


def splice_with_gaps(
    clips: Sequence[Clip], speech: dict[Clip, Samples], rng: Generator
) -> tuple[Samples, dict[Clip, Span]]:
    """Concatenate `clips`, each after a random silence, and return the audio and their spans."""
    waveforms = []
    spans = {}
    sample_count = 0
    for clip in clips:
        gap_samples = round(rng.uniform(*GAP_SECONDS_RANGE) * SAMPLE_RATE)
        waveforms.append(np.pad(speech[clip], (gap_samples, 0)))
        start = sample_count + gap_samples
        sample_count = start + len(speech[clip])
        spans[clip] = Span(start / SAMPLE_RATE, sample_count / SAMPLE_RATE)
    return np.concatenate(waveforms), spans


def pool_segment_labels(segments: Sequence[Segment], labels: Sequence[str]) -> str | None:
    """Return the label with the highest duration-weighted score, or None without `segments`."""
    if not segments:
        return None

    def compute_weighted_score(label: str) -> float:
        return sum(segment.duration * segment.scores[label] for segment in segments)

    return max(labels, key=compute_weighted_score)


def evaluate_with_gaps(
    recognizer: Recognizer, speech: dict[Clip, Samples], noises: Sequence[Samples], snr_db: float
) -> dict[str, float]:
    """Evaluate on noisy recordings of clips that are separated by pauses.

    Returns:
        "own_segment", the fraction of clips that are detected and share no segment with another
        clip, and "ua", from the segments that overlap each clip.
    """
    rng = np.random.default_rng(0)
    clips = shuffle_items(list(speech), rng)
    predictions = {}
    isolated_clip_count = 0
    for recording_clips in batched(clips, CLIPS_PER_RECORDING, strict=False):
        samples, spans = splice_with_gaps(recording_clips, speech, rng)
        # `snr_db` is relative to the speech level, but add_noise measures the whole recording.
        recording_snr_db = snr_db - 20 * np.log10(SPEECH_RMS / samples.std())
        samples = effects.add_noise(samples, choose_item(noises, rng), recording_snr_db, rng)

        segments_by_clip = defaultdict(list)
        merged_clips = set()
        for segment in recognizer.predict(samples, SAMPLE_RATE).segments:
            overlapping_clips = [
                clip
                for clip, span in spans.items()
                if segment.start < span.end and span.start < segment.end
            ]
            for clip in overlapping_clips:
                segments_by_clip[clip].append(segment)
            if len(overlapping_clips) > 1:
                merged_clips.update(overlapping_clips)
        isolated_clip_count += len(segments_by_clip.keys() - merged_clips)
        for clip in recording_clips:
            predictions[clip] = pool_segment_labels(segments_by_clip[clip], recognizer.labels)
    return {"own_segment": isolated_clip_count / len(clips), "ua": compute_clip_ua(predictions)}


def sample_clip_pairs(clips: Sequence[Clip], *, same_label: bool) -> Iterator[tuple[Clip, Clip]]:
    """Yield PAIR_COUNT pairs of distinct clips by one speaker, with equal or different labels."""
    rng = np.random.default_rng(0)
    clips_by_speaker = group_by_speaker(clips)
    pair_count = 0
    while pair_count < PAIR_COUNT:
        first = choose_item(clips, rng)
        candidates = [
            clip
            for clip in clips_by_speaker[str(first.speaker)]
            if clip is not first and (clip.label == first.label) == same_label
        ]
        if candidates:
            yield first, choose_item(candidates, rng)
            pair_count += 1


def evaluate_without_gaps(
    recognizer: Recognizer, speech: dict[Clip, Samples], clips: Sequence[Clip]
) -> dict[str, float]:
    """Evaluate change detection on pairs of `clips` that are joined without a pause.

    Returns:
        "changes_found", the recall of label changes, and "one_label_kept", the fraction of
        same-label pairs that get a single label.
    """

    def predict_segments(first: Clip, second: Clip) -> list[Segment]:
        samples = np.concatenate([speech[first], speech[second]])
        return recognizer.predict(samples, SAMPLE_RATE).segments

    def is_change_detected(first: Clip, second: Clip) -> bool:
        splice_time = len(speech[first]) / SAMPLE_RATE
        change_times = [
            (previous.end + current.start) / 2
            for previous, current in pairwise(predict_segments(first, second))
            if previous.emotion != current.emotion
        ]
        return any(abs(time - splice_time) <= CHANGE_TOLERANCE_SECONDS for time in change_times)

    def has_single_label(first: Clip, second: Clip) -> bool:
        return len({segment.emotion for segment in predict_segments(first, second)}) == 1

    changing_pairs = sample_clip_pairs(clips, same_label=False)
    constant_pairs = sample_clip_pairs(clips, same_label=True)
    return {
        "splices": PAIR_COUNT,
        "changes_found": sum(is_change_detected(*pair) for pair in changing_pairs) / PAIR_COUNT,
        "one_label_kept": sum(has_single_label(*pair) for pair in constant_pairs) / PAIR_COUNT,
    }


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    recognizer = intone.load()
    cache = ClipCache()
    clips = read_audio_stats(load_test_clips(data, "crema-d")).usable
    speech = {}
    clip_predictions = {}
    for clip in clips:
        samples = load_cached_audio(clip, cache)
        speech[clip] = trim_and_normalize(samples)
        clip_predictions[clip] = recognizer.predict(samples, SAMPLE_RATE).emotion
    correct_clips = [clip for clip in clips if clip_predictions[clip] == clip.label]
    noises = load_noises(data.noise_directory, TEST_NOISE)
    results = {
        "clips": len(clips),
        "ua_one_by_one": compute_clip_ua(clip_predictions),
        "with_gaps": {
            str(snr_db): evaluate_with_gaps(recognizer, speech, noises, snr_db)
            for snr_db in SNRS_DB
        },
        "gapless": evaluate_without_gaps(recognizer, speech, correct_clips),
    }
    save_results("timelines", results)


if __name__ == "__main__":
    main()
