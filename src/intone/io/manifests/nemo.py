"""Reader of NeMo manifests: JSON Lines with `audio_filepath`, `offset` and `duration`."""

from dataclasses import replace

from intone.io.manifests.common import Manifest, find_recipe_relative_files
from intone.io.tables import RawTable, build_json_table

_PATH_KEY = "audio_filepath"


def read_nemo_manifest(manifest: Manifest) -> RawTable | None:
    """Read the records as a plain table, whose paths may also be relative to a recipe."""
    if _PATH_KEY not in manifest.first_record:
        return None
    table = build_json_table(manifest.path, manifest.json_text)
    cells = (row[_PATH_KEY] for _, row in table.rows if _PATH_KEY in row)
    return replace(table, audio_paths=find_recipe_relative_files(cells, table.base_directory))
