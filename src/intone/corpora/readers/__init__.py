"""Corpus readers. Known corpora are detected by layout and file names, not directory name."""

from collections.abc import Sequence
from pathlib import Path

from intone.corpora.corpus import Corpus
from intone.corpora.readers.licensed import LICENSED_CORPUS_NAMES, LICENSED_READERS
from intone.corpora.readers.public import PUBLIC_CORPORA
from intone.errors import CorpusError

KNOWN_CORPUS_NAMES = {reader.source.name for reader in PUBLIC_CORPORA} | LICENSED_CORPUS_NAMES


def read_known_corpus(directory: Path, files: Sequence[Path]) -> Corpus | None:
    """Read the published corpus in `directory`.

    Args:
        directory: The corpus's root directory.
        files: The audio files below `directory`.

    Returns:
        The corpus, or None if the directory matches no known layout.

    Raises:
        CorpusError: If one of the corpus's metadata tables lacks a column.
    """
    readers = [*LICENSED_READERS, *(reader.read_corpus for reader in PUBLIC_CORPORA)]
    try:
        for read_corpus in readers:
            if corpus := read_corpus(directory, files):
                return corpus
    except KeyError as error:
        raise CorpusError(
            f"{directory}: a metadata table of the corpus has no column {error}"
        ) from None
    return None
