"""Fit the speaker count's logistic regression, on speakers that the encoder was not trained on."""

import json
from collections.abc import Iterator, Sequence
from itertools import combinations, cycle, islice

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

import intone
from benchmarks.common.clips import group_by_speaker
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.dialogues import Dialogue, splice_turns
from benchmarks.common.sampling import choose_item, sample_items, shuffle_items
from benchmarks.common.speech import load_trimmed_speech
from intone.audio import Samples, find_audio_files, read_audio
from intone.corpora import Clip
from intone.diarization.embeddings import SegmentWithEmbeddings
from intone.diarization.pipeline import SpeakerClusterer
from intone.diarization.scoring import DiarizingScorer
from intone.diarization.speaker_count import WEIGHTS_PATH, compute_pair_features
from intone.inference.scoring import SegmentScorer
from intone.models import BUNDLED_DIRECTORY, ModelConfig
from intone.models.scorers import open_scorer
from intone.results import Span
from intone.utils.filesystem import write_text
from intone.utils.progress import show_progress
from intone.vad.segmenter import find_speech_spans, find_utterances
from tools.build_models.train_speaker_head import is_validation_clip, load_clips

SHORT_RECORDING_COUNT = 700
LONG_RECORDING_COUNT = 96
_MIN_UTTERANCE_COUNT = 3  # of a speaker
_SPEAKER_COUNT_PROBABILITIES = {1: 0.4, 2: 0.45, 3: 0.1, 4: 0.05}
_TURNS_PER_SPEAKER = (1, 2, 3, 3, 3, 5, 8)
_MONOLOGUE_UTTERANCE_COUNTS = (2, 4, 6, 8, 12)
_LONG_UTTERANCE_COUNTS = (24, 36, 60)
_TWO_UTTERANCE_TURN_PROBABILITY = 0.2
_EMOTION_CHANGE_PROBABILITY = 0.5
_REGULARIZATION = 0.1

# The utterances of one speaker, each with its emotion.
type Utterances = list[tuple[str | None, Samples]]


def load_speaker_pools(data: DataDirectory) -> list[list[Utterances]]:
    """Return groups of speakers who share a corpus, and so a language and a channel."""
    clips = [
        *filter(is_validation_clip, load_clips(data)),
        *data.load_corpora("emodb", "esd").clips,
    ]
    speech = load_trimmed_speech(clips)

    def group_utterances(corpus_clips: Sequence[Clip]) -> list[Utterances]:
        return [
            [(clip.label, speech[clip]) for clip in speaker_clips]
            for speaker_clips in group_by_speaker(corpus_clips).values()
            if len(speaker_clips) >= _MIN_UTTERANCE_COUNT
        ]

    pools = [
        group_utterances([clip for clip in speech if clip.corpus == corpus_name])
        for corpus_name in ("crema-d", "banglaser", "emodb", "esd", "speechocean762")
    ]
    call_sides = [
        read_audio(path)
        for name in ("harper-valley", "support-call")
        for path in find_audio_files(data.path / "ordinary" / name)
    ]
    callers: list[Utterances] = [
        [(None, samples[start:end]) for start, end in find_speech_spans(samples)]
        for samples in call_sides
    ]
    return [*pools, callers]


def generate_recording(
    speakers: Sequence[Utterances], rng: Generator, *, is_long: bool
) -> Dialogue:
    """Splice a dialogue or a monologue. No utterance occurs twice."""
    counts, probabilities = zip(*_SPEAKER_COUNT_PROBABILITIES.items(), strict=True)
    count = min(int(rng.choice(counts, p=probabilities)), len(speakers))
    chosen = [shuffle_items(speaker, rng) for speaker in sample_items(speakers, count, rng)]
    if count == 1:
        length = choose_item(
            _LONG_UTTERANCE_COUNTS if is_long else _MONOLOGUE_UTTERANCE_COUNTS, rng
        )
        turns = [("0", samples) for samples in _sample_monologue(chosen[0], length, rng)]
    else:
        turns = []
        turn_count = count * choose_item(_TURNS_PER_SPEAKER, rng)
        if is_long:
            turn_count = choose_item(_LONG_UTTERANCE_COUNTS, rng)
        for index in islice(cycle(range(count)), turn_count):
            for _ in range(1 + (rng.random() < _TWO_UTTERANCE_TURN_PROBABILITY)):
                if chosen[index]:
                    turns.append((str(index), chosen[index].pop()[1]))
    return splice_turns(turns, rng, telephone=rng.random() < 0.5)


def _sample_monologue(utterances: Utterances, count: int, rng: Generator) -> list[Samples]:
    """Return up to `count` utterances of random emotions, or of one emotion and then another."""
    labels = sorted({label for label, _ in utterances if label})
    if len(labels) < 2 or rng.random() >= _EMOTION_CHANGE_PROBABILITY:
        return [samples for _, samples in utterances[:count]]
    return [
        samples
        for chosen_label in sample_items(labels, 2, rng)
        for samples in [audio for label, audio in utterances if label == chosen_label][: count // 2]
    ]


def generate_pair_examples(
    segments: Sequence[SegmentWithEmbeddings], turns: Sequence[Span], config: ModelConfig
) -> Iterator[tuple[dict[str, float], bool]]:
    """Yield the features of each pair of clusters, and whether their main speakers differ.

    The recording is clustered as the speaker count search does, up to one cluster too many.
    """
    midpoints = np.concatenate(
        [
            segment.start + np.convolve(segment.subsegments.boundaries, [0.5, 0.5], "valid")
            for segment in segments
        ]
    )
    turn_indices = np.searchsorted([turn.end for turn in turns[:-1]], midpoints)
    speakers = np.array([int(str(turn.speaker)) for turn in turns])[turn_indices]
    clusterer = SpeakerClusterer(segments, config)
    table = clusterer.table
    for cluster_count in range(2, len(set(speakers)) + 2):
        labels = clusterer.cluster_subsegments(cluster_count)
        main_speakers = [
            np.bincount(speakers, table.durations * (labels == label)).argmax()
            for label in range(labels.max() + 1)
        ]
        for first, second in combinations(range(len(main_speakers)), 2):
            is_different = main_speakers[first] != main_speakers[second]
            # With one cluster too many, only the pair that shares a speaker can reject the count.
            if not is_different or len(set(main_speakers)) == len(main_speakers):
                yield compute_pair_features(table, labels, first, second), is_different


def fit_weights(examples: Sequence[tuple[dict[str, float], bool]]) -> dict[str, float]:
    """Return the weight of each feature, with both outcomes equally likely a priori."""
    names = list(examples[0][0])
    regression = LogisticRegression(
        alpha=_REGULARIZATION, fit_intercept=False, class_weight="balanced", max_iter=1000
    )
    regression.fit([list(row.values()) for row, _ in examples], [target for _, target in examples])
    return dict(zip(names, regression.coef_[0].round(3).tolist(), strict=True))


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    config = intone.load("fast").config
    scorer = DiarizingScorer.from_scorer(
        SegmentScorer(open_scorer(BUNDLED_DIRECTORY / "fast", config), config), "cpu"
    )
    pools = cycle(load_speaker_pools(data))
    examples = []
    for index in show_progress(range(SHORT_RECORDING_COUNT + LONG_RECORDING_COUNT), "Diarizing"):
        rng = np.random.default_rng(index)
        recording = generate_recording(next(pools), rng, is_long=index >= SHORT_RECORDING_COUNT)
        utterances = find_utterances(recording.samples)
        segments = [segment for utterance in utterances for segment in scorer(utterance)]
        if segments:
            examples += generate_pair_examples(segments, recording.turns, config)
    write_text(WEIGHTS_PATH, json.dumps(fit_weights(examples), indent=2) + "\n")


if __name__ == "__main__":
    main()
