"""Evaluate diarization and `review`'s ranking, on speakers that were not used for tuning.

Requires: pip install pyannote.metrics
"""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

import intone
from benchmarks.common.clips import group_by_speaker, load_test_clips
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.dialogues import (
    Dialogue,
    generate_dialogues,
    generate_neutral_to_anger_monologues,
    splice_turns,
)
from benchmarks.common.results import save_results
from benchmarks.common.sampling import choose_item, sample_items, shuffle_items
from benchmarks.common.speech import load_trimmed_speech
from intone.audio import SAMPLE_RATE, AudioFile, Samples, read_audio
from intone.audio.blocks import Gap
from intone.augmentation.codecs import transcode
from intone.augmentation.effects import simulate_telephone
from intone.corpora import Clip
from intone.io.transcripts import read_segments
from intone.recognizer import Recognizer
from intone.reports.audio_links import encode_wav
from intone.results import Result, Span
from intone.utils.parallel import map_in_order
from intone.vad.segmenter import find_speech_spans

DIALOGUES_PER_CORPUS = 40
FOUR_SPEAKER_DIALOGUE_COUNT = 10
MONOLOGUES_PER_CORPUS = 30
MAX_CLIPS_PER_SPEAKER_AND_CLASS = 6
CALL_COUNT = 60
ANGRY_CALL_COUNT = 10
ANGRY_CLIPS_PER_CALL = 3
TURNS_PER_CALL = 24
BOUNDARY_TOLERANCE_SECONDS = 3
DER_COMPONENTS = ("correct", "confusion", "missed detection", "false alarm")


def to_annotation(spans: Iterable[Span]) -> Annotation:
    annotation = Annotation()
    for index, span in enumerate(spans):
        annotation[Segment(span.start, span.end), index] = span.speaker
    return annotation.support()


def count_speakers(dialogue: Dialogue) -> int:
    return len({turn.speaker for turn in dialogue.turns})


def evaluate_diarization(
    recognizer: Recognizer, dialogues: Iterable[Dialogue], *, score_overlap: bool = False
) -> dict:
    """Compute the DER components, as fractions of the reference speech time.

    Returns:
        One entry for a known number of speakers ("given") and one for an estimated number
        ("found"). Its "counted" is the fraction of recordings with the correct number.
    """

    def diarize_dialogue(dialogue: Dialogue) -> tuple[Dialogue, dict[str, Result]]:
        speaker_counts = {"given": count_speakers(dialogue), "found": None}
        return dialogue, {
            mode: recognizer.predict(
                dialogue.samples, SAMPLE_RATE, diarize=True, num_speakers=speaker_count, threads=1
            )
            for mode, speaker_count in speaker_counts.items()
        }

    metric = DiarizationErrorRate(skip_overlap=not score_overlap)
    totals_by_mode = {"given": Counter(), "found": Counter()}
    for dialogue, results in map_in_order(diarize_dialogue, dialogues, recognizer.threads):
        for mode, result in results.items():
            components = metric(
                to_annotation(dialogue.turns),
                to_annotation(result.segments),
                detailed=True,
                uem=Timeline([Segment(0, result.duration)]),
            )
            is_count_correct = len(result.tracks()) == count_speakers(dialogue)
            totals_by_mode[mode].update(components, recordings=1, counted=is_count_correct)

    metrics = {}
    for mode, totals in totals_by_mode.items():
        metrics[mode] = {name: totals[name] / totals["total"] for name in DER_COMPONENTS}
        metrics[mode]["recordings"] = totals["recordings"]
        metrics[mode]["counted"] = totals["counted"] / totals["recordings"]
    return metrics


def load_spokenwoz_dialogues(data: DataDirectory) -> Iterator[Dialogue]:
    """Yield SpokenWOZ's calls, mixed to mono in four ways, with one reference turn per word."""
    for path in data.list_conversations("spokenwoz"):
        with path.with_name(f"{path.stem}-words.csv").open() as file:
            words = [
                Span(float(row["start"]), float(row["end"]), speaker=row["speaker"])
                for row in csv.DictReader(file)
            ]
        left, right = read_channels(path)
        mix = read_audio(path)
        for samples in (mix, left + right / 2, simulate_telephone(mix), transcode(mix, "mp3")):
            yield Dialogue(samples, words)


def read_channels(path: Path) -> Samples:
    """Return the samples of a recording, shape (channels, samples)."""
    blocks = [block for block in AudioFile(path).iter_blocks() if not isinstance(block, Gap)]
    return np.concatenate(blocks, axis=1)


def load_ami_dialogues(data: DataDirectory) -> Iterator[Dialogue]:
    turns = read_segments(data.path / "ordinary/ami/turns.rttm", "mix")
    for path in data.list_conversations("ami"):
        yield Dialogue(read_audio(path), [span for name, span in turns if name == path.stem])


def compute_single_speaker_rate(recognizer: Recognizer, speech: dict[Clip, Samples]) -> float:
    """Return the fraction of neutral-to-anger monologues that are diarized as one speaker."""

    def is_single_speaker(monologue: Dialogue) -> bool:
        result = recognizer.predict(monologue.samples, SAMPLE_RATE, diarize=True, threads=1)
        return len(result.tracks()) == 1

    monologues = generate_neutral_to_anger_monologues(speech, MONOLOGUES_PER_CORPUS)
    return float(np.mean(list(map_in_order(is_single_speaker, monologues, recognizer.threads))))


def load_call_utterances(data: DataDirectory) -> list[list[Samples]]:
    """Return the utterances of each single-speaker channel of the telephone corpora."""
    channels = [read_audio(path) for path in data.list_conversations("harper-valley")]
    for path in data.list_conversations("spokenwoz"):
        channels.extend(read_channels(path))
    return [
        [samples[start:end] for start, end in find_speech_spans(samples)] for samples in channels
    ]


def generate_calls(
    utterances_by_speaker: Sequence[Sequence[Samples]], speech: dict[Clip, Samples]
) -> Iterator[Dialogue]:
    """Yield telephone calls spliced from two speakers' conversational utterances.

    The first ANGRY_CALL_COUNT calls also contain consecutive angry clips by a third speaker, whose
    turns have the speaker name "angry".
    """
    angry_clips_by_actor = group_by_speaker(clip for clip in speech if clip.label == "anger")
    rng = np.random.default_rng(0)
    for call_index in range(CALL_COUNT):
        speakers = sample_items(utterances_by_speaker, 2, rng)
        turns = [("calm", choose_item(speakers[index % 2], rng)) for index in range(TURNS_PER_CALL)]
        if call_index < ANGRY_CALL_COUNT:
            actor_clips = choose_item(list(angry_clips_by_actor.values()), rng)
            clips = shuffle_items(actor_clips, rng)[:ANGRY_CLIPS_PER_CALL]
            insert_index = rng.integers(len(turns))
            turns[insert_index:insert_index] = [("angry", speech[clip]) for clip in clips]
        yield splice_turns(turns, rng, telephone=True)


def evaluate_review_ranking(recognizer: Recognizer, calls: Iterable[Dialogue]) -> dict[str, int]:
    """Count the angry calls in the top ANGRY_CALL_COUNT, and those whose top episode is correct."""
    reference_spans = {}
    with tempfile.TemporaryDirectory() as directory:
        for index, call in enumerate(calls):
            path = Path(directory, f"{index}.wav")
            path.write_bytes(encode_wav(call.samples))
            angry_turns = [turn for turn in call.turns if turn.speaker == "angry"]
            if angry_turns:
                reference_spans[str(path)] = Span(angry_turns[0].start, angry_turns[-1].end)
        reviews = intone.review(directory, Path(directory, "review"), model=recognizer)

    counts = {"in_top": 0, "start_within_3_s": 0, "both_ends_within_3_s": 0}
    for review in reviews[:ANGRY_CALL_COUNT]:
        if review.file not in reference_spans:
            continue
        reference = reference_spans[review.file]
        episode = review.episodes[0]
        counts["in_top"] += 1
        if abs(episode.start - reference.start) <= BOUNDARY_TOLERANCE_SECONDS:
            counts["start_within_3_s"] += 1
            if abs(episode.end - reference.end) <= BOUNDARY_TOLERANCE_SECONDS:
                counts["both_ends_within_3_s"] += 1
    return counts


def subsample_clips(clips: Sequence[Clip]) -> Iterator[Clip]:
    """Yield a random subset of `clips`, limited by MAX_CLIPS_PER_SPEAKER_AND_CLASS."""
    counts = Counter()
    for clip in shuffle_items(clips, np.random.default_rng(0)):
        counts[clip.speaker, clip.label] += 1
        if counts[clip.speaker, clip.label] <= MAX_CLIPS_PER_SPEAKER_AND_CLASS:
            yield clip


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    recognizer = intone.load("commercial")
    speech_by_corpus = {
        name: load_trimmed_speech(subsample_clips(load_test_clips(data, name)))
        for name in ("crema-d", "ravdess", "nemo")
    }

    diarization = {"spokenwoz": evaluate_diarization(recognizer, load_spokenwoz_dialogues(data))}
    for name, speech in speech_by_corpus.items():
        dialogues = generate_dialogues(speech, 2, DIALOGUES_PER_CORPUS, turn_count=6)
        diarization[name] = evaluate_diarization(recognizer, dialogues)
    dialogues = generate_dialogues(
        speech_by_corpus["crema-d"], 4, FOUR_SPEAKER_DIALOGUE_COUNT, turn_count=28
    )
    diarization["four"] = evaluate_diarization(recognizer, dialogues)
    dialogues = load_ami_dialogues(data)
    diarization["ami"] = evaluate_diarization(recognizer, dialogues, score_overlap=True)

    single_speaker_rates = {
        name: compute_single_speaker_rate(recognizer, speech)
        for name, speech in speech_by_corpus.items()
    }
    utterances_by_speaker = load_call_utterances(data)
    rankings = {}
    for name in ("crema-d", "ravdess"):
        calls = generate_calls(utterances_by_speaker, speech_by_corpus[name])
        rankings[name] = evaluate_review_ranking(recognizer, calls)
    results = {"speakers": diarization, "stays_one": single_speaker_rates, "review": rankings}
    save_results("conversations", results)


if __name__ == "__main__":
    main()
