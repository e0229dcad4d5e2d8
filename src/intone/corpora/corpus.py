"""Data classes for clips, corpora and their splits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from intone.audio.column_stores import FrameStore
from intone.corpora.speaker_overlap import EvaluationProtocol
from intone.io.cells import parse_number


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    """A labeled recording, or a time range of one.

    Clips compare by identity: two identical table rows are two clips.

    Attributes:
        id: The utterance ID, unique within the corpus. A folds file refers to it.
        path: The audio file, or an embedded path as `intone.audio.embedded` describes.
        corpus: The name of the clip's `Source`.
        label: The class, or None if the clip has only ratings or votes.
        speaker: The speaker ID, unique across pooled corpora, or None if unknown.
        start: The start time in seconds, or None for the start of the file.
        end: The end time in seconds, or None for the end of the file.
        columns: Metadata such as gender, language and split, by column key.
        votes: The soft label: each class's fraction of the raters' votes.
        channel: The zero-based channel index, or None to downmix.
        is_pseudo_labeled: Whether the clip is unlabeled speech with an assumed label. Such a clip
            is never used for testing.
        audio_store: Keeps `path` valid if the audio is embedded in a data frame.
    """

    id: str
    path: Path
    corpus: str
    label: str | None = None
    speaker: str | None = None
    start: float | None = None
    end: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    votes: Mapping[str, float] = field(default_factory=dict)
    channel: int | None = None
    is_pseudo_labeled: bool = False
    audio_store: FrameStore | None = field(default=None, repr=False)

    def get_value(self, column: str) -> str | None:
        """Return the value of a metadata column or of "label", "speaker" or "corpus", if any."""
        if column in ("label", "speaker", "corpus"):
            return getattr(self, column)
        return self.columns.get(column)

    def get_number(self, column: str) -> float:
        """Return the value of a numeric column, or NaN if the clip has none.

        Raises:
            CorpusError: If the value is not a number.
        """
        text = self.columns.get(column)
        return parse_number(text, f"{self.id}, column {column!r}") if text else math.nan


@dataclass(frozen=True)
class Source:
    """A corpus's attribution and license, which trained models store in `model.json`.

    Attributes:
        name: The corpus name.
        credit: The citation.
        terms: The license.
        commercial_use: Whether the license permits commercial use, or None if unknown.
    """

    name: str
    credit: str = ""
    terms: str = "not stated"
    commercial_use: bool | None = None

    def to_dict(self) -> dict[str, Any]:
        """Serialize with the keys of `training_data` in `model.json`."""
        return {
            "name": self.name,
            "credit": self.credit,
            "terms": self.terms,
            "commercial_use": self.commercial_use,
        }


@dataclass(frozen=True)
class Corpus:
    """The clips of one or more pooled sources.

    Attributes:
        clips: The clips of all sources.
        sources: The attribution and license of each source.
        notes: Messages for the user about loading, such as skipped rows.
        ratings: The keys of the numeric columns that are regression targets.
        paths: The table files and directories that were read.
        has_local_speaker_ids: Whether another corpus can use the same ID for another speaker. A
            user's tables and manifests, in contrast, can share speakers.
    """

    clips: Sequence[Clip]
    sources: Sequence[Source]
    notes: Sequence[str] = ()
    ratings: Sequence[str] = ()
    paths: Sequence[Path] = ()
    has_local_speaker_ids: bool = False

    @property
    def input_paths(self) -> list[Path]:
        """All tables, directories and audio files of the corpus."""
        return [*self.paths, *(clip.path for clip in self.clips)]


@dataclass(frozen=True)
class Split:
    """One partition of a corpus into training, validation and test sets.

    Attributes:
        name: The split's name, such as "fold-1".
        train: The training set.
        validation: The set that selects checkpoints and hyperparameters.
        test: The test set, which never selects anything.
        is_validation_from_train: Whether `validation` was held out from the protocol's training
            data, so that a model may be refitted on both.
    """

    name: str
    train: Sequence[Clip]
    validation: Sequence[Clip]
    test: Sequence[Clip]
    is_validation_from_train: bool = False


@dataclass(frozen=True)
class SplitPlan:
    """The splits of an experiment.

    Attributes:
        protocol: The split method and speaker overlap, to report with the scores.
        splits: One split, or one for each fold.
        notes: Messages for the user, such as dropped duplicates.
    """

    protocol: EvaluationProtocol
    splits: Sequence[Split]
    notes: Sequence[str] = ()

    @property
    def clips(self) -> list[Clip]:
        """The distinct clips of all splits."""
        clips: list[Clip] = []
        for split in self.splits:
            clips += [*split.train, *split.validation, *split.test]
        return list(dict.fromkeys(clips))

    @property
    def titled_protocol(self) -> EvaluationProtocol:
        """`protocol`, with the corpus names as the first clause of its method."""
        test_corpora = {clip.corpus for split in self.splits for clip in split.test}
        all_corpora = dict.fromkeys(clip.corpus for clip in self.clips)
        train_only_corpora = [name for name in all_corpora if name not in test_corpora]
        title = " + ".join(sorted(test_corpora))
        if train_only_corpora:
            title += f" ({' + '.join(train_only_corpora)} only in training)"
        return replace(self.protocol, method=(title, *self.protocol.method))

    def format_protocol(self) -> str:
        """Return the text of `titled_protocol`."""
        return self.titled_protocol.to_text()
