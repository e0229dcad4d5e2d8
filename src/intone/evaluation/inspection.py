"""Corpus statistics: the result of `inspect`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypedDict

import numpy as np

from intone.corpora import Clip, Corpus
from intone.corpora.audio_stats import AudioStats
from intone.corpora.validation import find_corpus_problems
from intone.utils.notebook import render_html_table

_UNLABELED_CLASS_NAME = "no class"


class CorpusProblem(TypedDict):
    """One failed corpus check.

    Attributes:
        kind: Identifier of the check, such as "unreadable" or "duplicate".
        message: Description of the problem.
        items: The affected clips, speakers or classes.
    """

    kind: str
    message: str
    items: list[str]


@dataclass(frozen=True, repr=False)
class Inspection:
    """Statistics and problems of a corpus. Attribute names are the JSON keys.

    Attributes:
        sources: The "name", "credit", "terms" and "commercial_use" of each pooled corpus.
        clips: Number of usable clips: those that are neither unreadable nor silent.
        hours: Total duration of the usable clips.
        classes: The number of "clips", and the "min_seconds", "median_seconds" and "max_seconds"
            of each class.
        speakers: Number of clips of each speaker.
        ratings: The "min", "median" and "max" of each rating.
        columns: Names of the metadata columns.
        flaws: Problems that can inflate a score or degrade a model.
        notes: Messages about how the corpus was read.
    """

    sources: list[dict[str, Any]]
    clips: int
    hours: float
    classes: dict[str, dict[str, float]]
    speakers: dict[str, int]
    ratings: dict[str, dict[str, float]]
    columns: list[str]
    flaws: list[CorpusProblem]
    notes: list[str]

    @property
    def name(self) -> str:
        """The names of the pooled corpora, joined by " + "."""
        return " + ".join(source["name"] for source in self.sources)

    @property
    def has_unreadable_clips(self) -> bool:
        """Whether any clip cannot be decoded."""
        return any(problem["kind"] == "unreadable" for problem in self.flaws)

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute, as `--format json` prints them."""
        return asdict(self)

    def __repr__(self) -> str:
        return (
            f"Inspection({self.name!r}, clips={self.clips}, hours={self.hours:.2f}, "
            f"{len(self.classes)} classes, {len(self.flaws)} flaws)"
        )

    def _repr_html_(self) -> str:
        class_rows: list[list[object]] = [["class", "clips", "median duration (s)"]]
        for label, statistics in self.classes.items():
            class_rows.append([label, statistics["clips"], f"{statistics['median_seconds']:.2f}"])
        caption = f"{self.name}: {self.clips} usable clips, {self.hours:.2f} hours"
        html = render_html_table(class_rows, caption)
        if self.flaws:
            problem_rows = [[flaw["message"], len(flaw["items"]) or None] for flaw in self.flaws]
            html += render_html_table([["problem", "items"], *problem_rows], "Problems")
        return html


def group_clips_by_class(clips: Sequence[Clip]) -> dict[str, list[Clip]]:
    """Group `clips` by label, in alphabetical order, with unlabeled clips first."""
    clips_by_class = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: clip.label or ""):
        clips_by_class[clip.label or _UNLABELED_CLASS_NAME].append(clip)
    return dict(clips_by_class)


def summarize_corpus(corpus: Corpus, stats: AudioStats) -> Inspection:
    """Compute the statistics of `corpus` and run the corpus checks.

    Args:
        corpus: The loaded corpus.
        stats: The audio statistics of its clips.
    """
    classes = {}
    total_seconds = 0.0
    for label, clips in group_clips_by_class(stats.usable).items():
        durations = [stats.durations[clip] for clip in clips]
        total_seconds += sum(durations)
        classes[label] = {"clips": len(clips), **_summarize_values(durations, "_seconds")}

    ratings = {}
    for name in corpus.ratings:
        values = [clip.get_number(name) for clip in stats.usable if name in clip.columns]
        if values:
            ratings[name] = _summarize_values(values)

    speaker_counts = Counter(clip.speaker for clip in stats.usable if clip.speaker)
    return Inspection(
        sources=[source.to_dict() for source in corpus.sources],
        clips=len(stats.usable),
        hours=total_seconds / 3600,
        classes=classes,
        speakers=dict(sorted(speaker_counts.items())),
        ratings=ratings,
        columns=sorted({name for clip in corpus.clips for name in clip.columns}),
        flaws=[
            CorpusProblem(kind=finding.kind, message=finding.message, items=list(finding.items))
            for finding in find_corpus_problems(stats)
        ],
        notes=list(corpus.notes),
    )


def _summarize_values(values: Sequence[float], key_suffix: str = "") -> dict[str, float]:
    minimum, median, maximum = np.percentile(values, [0, 50, 100]).tolist()
    return {f"min{key_suffix}": minimum, f"median{key_suffix}": median, f"max{key_suffix}": maximum}
