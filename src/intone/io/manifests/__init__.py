"""Readers that convert other speech tools' corpus descriptions to a table of recordings."""

from collections.abc import Callable, Mapping
from pathlib import Path

from intone.io.columns import Table
from intone.io.dataframes import FrameTable, TableSource
from intone.io.manifests.audiofolder import read_audiofolder
from intone.io.manifests.common import Manifest
from intone.io.manifests.kaldi import read_kaldi_directory
from intone.io.manifests.label_studio import read_label_studio_export
from intone.io.manifests.lhotse import read_lhotse_manifest
from intone.io.manifests.nemo import read_nemo_manifest
from intone.io.table_errors import translate_table_errors
from intone.io.tables import STDIN_PATH, RawTable

# Each returns None if the input is not in its format. The first match is used.
MANIFEST_READERS: tuple[Callable[[Manifest], RawTable | None], ...] = (
    read_kaldi_directory,
    read_audiofolder,
    read_lhotse_manifest,
    read_nemo_manifest,
    read_label_studio_export,
)


def read_manifest(path: Path, column_roles: Mapping[str, str]) -> Table | None:
    """Read a file or directory with the first reader that recognizes it, or return None.

    Raises:
        CorpusError: If the manifest is unreadable or malformed.
        UsageError: If `column_roles` has an unknown role.
    """
    manifest = Manifest(path, column_roles)
    with translate_table_errors(str(path)):
        for read_table in MANIFEST_READERS:
            if raw_table := read_table(manifest):
                return Table(raw_table, column_roles)
    return None


def read_recording_table(source: TableSource, column_roles: Mapping[str, str]) -> Table:
    """Read a manifest, or else a plain table that has a path column. It raises as `Table` does."""
    if isinstance(source, FrameTable) or source == STDIN_PATH:
        return Table(source, column_roles)
    return read_manifest(source, column_roles) or Table(source, column_roles)
