"""Selection of a split algorithm from the `protocol`, `folds` and `keep_apart` options."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from intone.corpora import splits
from intone.corpora.corpus import Clip, SplitPlan
from intone.corpora.readers.tables import read_folds
from intone.errors import UsageError
from intone.io.tables import normalize_column_name
from intone.utils.validation import check_integer, check_string

PROTOCOL_NAMES = ("speakers", "random", "corpora")
DEFAULT_FOLD_COUNT = 5


@dataclass(frozen=True)
class SplitStrategy:
    """Validated split options. Calling the instance splits a corpus.

    The default is the corpus's split column if it has one, and otherwise speaker-independent
    cross-validation.

    Attributes:
        kind: One of `PROTOCOL_NAMES`, or None for the default.
        folds: The number of folds, or the path of a folds file.
        keep_apart: Comma-separated columns to group the folds by, instead of the speaker.
        seed: The random seed, which only the "random" protocol uses.

    Raises:
        UsageError: If an option is invalid, or two options conflict.
    """

    kind: str | None = None
    folds: int | str | os.PathLike[str] | None = None
    keep_apart: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_integer(seed=self.seed)
        check_string(optional=True, keep_apart=self.keep_apart)
        if self.kind not in (None, *PROTOCOL_NAMES):
            raise UsageError(
                f"protocol must be one of {', '.join(PROTOCOL_NAMES)}, not {self.kind!r}"
            )
        if self.kind in ("random", "corpora") and (self.folds is not None or self.keep_apart):
            raise UsageError(
                f"--protocol {self.kind} cannot be combined with --folds or --keep-apart"
            )
        if self.folds_file and not self.folds_file.is_file():
            raise UsageError(
                f"folds must be a positive integer or an existing file, not {str(self.folds)!r}"
            )
        if self.folds_file and self.keep_apart:
            raise UsageError(
                f"--keep-apart cannot be combined with the folds file {self.folds_file}"
            )
        if self.seed < 0:
            raise UsageError(f"seed must be 0 or greater, not {self.seed}")

    def __call__(self, clips: Sequence[Clip], duplicate_ids: splits.DuplicateIds) -> SplitPlan:
        """Split `clips`, keeping clips with the same entry in `duplicate_ids` on one side.

        Raises:
            CorpusError: If the corpus cannot be split with these options.
        """
        if self.kind == "random":
            return splits.plan_random_split(clips, duplicate_ids, self.seed)
        if self.kind == "corpora":
            return splits.plan_cross_corpus_splits(clips, duplicate_ids)
        if path := self.folds_file:
            return splits.plan_predefined_folds(clips, read_folds(path), duplicate_ids, path.name)
        is_default = not (self.kind or self.folds or self.keep_apart)
        if is_default and splits.has_split_column(clips):
            return splits.plan_column_split(clips, duplicate_ids)
        fold_count = int(str(self.folds or DEFAULT_FOLD_COUNT))
        columns = list(map(normalize_column_name, (self.keep_apart or "speaker").split(",")))
        return splits.plan_grouped_folds(clips, fold_count, duplicate_ids, columns)

    @property
    def folds_file(self) -> Path | None:
        """`folds` as a path, or None if it is unset or a positive integer."""
        text = str(self.folds)
        if self.folds is None or (text.isdecimal() and int(text) > 0):
            return None
        return Path(text)
