"""Run fingerprints: a digest of every input of a run, so that a stale run is never reused.

The digest is part of a stored run's directory name. The hashed text is therefore a storage
format: it consists of recipe keys, Python literals and the templates in this module.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from intone.corpora import Clip
from intone.corpora.audio_stats import AudioStats
from intone.evaluation.metrics import factorize
from intone.training.recipe import DEFAULT_SETTINGS, Recipe, flatten_settings
from intone.training.tasks import Tasks

_DIGEST_SIZE_BYTES = 8
_METADATA_KEYS = frozenset({"name", "description"})
# The content at these locations is hashed instead, so moving it does not invalidate a run.
_PATH_KEYS = frozenset(
    {
        "teacher",
        "encoder.name",
        "encoder.tuned_in",
        "ordinary.speech",
        "augmentation.noise_folder",
        "augmentation.noise_files",
    }
)

_VERSION_1_SECTION_TITLES = {
    "encoder": "EncoderSettings",
    "pooling": "PoolingSettings",
    "classifier": "ClassifierSettings",
    "tasks": "TaskSettings",
    "training": "TrainingSettings",
    "augmentation": "Augmentation",
    "baseline": "BaselineSettings",
    "ordinary": "OrdinarySettings",
}
# Format 1 hashed these settings only when they differed from their defaults.
_VERSION_1_OPTIONAL_SETTINGS = frozenset(
    {
        "margin_seconds",
        "tuned_share",
        "prosody",
        "probe_strength",
        "even_corpora",
        "pitch_chance",
        "pitch_semitones",
        "formant_chance",
        "formant_range",
        "codec_chance",
        "mask_chance",
        "copies",
        "voices_below",
    }
)


@dataclass(frozen=True)
class RunFingerprint:
    """The inputs that determine the result of a run.

    Attributes:
        recipe: The recipe to train.
        options: Settings outside the recipe, such as the seed and whether clips are trimmed.
        clip_groups: The training, validation and test clips of each split.
        audio_stats: Provides the audio digest of every clip in `clip_groups`.
        tasks: The prediction targets.
    """

    recipe: Recipe
    options: tuple[int | bool, ...]
    clip_groups: Sequence[Sequence[Clip]]
    audio_stats: AudioStats
    tasks: Tasks

    def compute_digest(self, content_digest: str) -> str:
        """Return the run's digest in run format 2, as 16 hexadecimal digits.

        Args:
            content_digest: Identifies the pretrained weights, noise recordings and VAD in use.
        """
        settings = _select_non_default_settings(
            flatten_settings(self.recipe.to_dict()), _METADATA_KEYS | _PATH_KEYS
        )
        group_indices = [
            factorize([clip.corpus for clip in clips]).tolist() for clips in self.clip_groups
        ]
        if self.recipe.encoder.speaker_conditioning:  # the speakers determine the references
            group_indices += [
                factorize([clip.speaker or "" for clip in clips]).tolist()
                for clips in self.clip_groups
            ]
        return self._hash_with_clips(
            f"({sorted(settings.items())!r}, {self.options!r}, {content_digest!r}, "
            f"{group_indices!r}, {_serialize_tasks(self.tasks)})"
        )

    def is_version_1_run(self, record_path: Path) -> bool:
        """Return whether the run.json at `record_path` is this run, stored in run format 1.

        Format 1 has no content digest, so a run that used mutable content (local encoder weights,
        noise recordings or the VAD) is treated as stale.
        """
        record = json.loads(record_path.read_bytes())
        if record["format_version"] != 1:
            return False
        recipe = self.recipe
        uses_local_weights = recipe.encoder.tuned_in or Path(recipe.encoder.name).is_dir()
        if uses_local_weights or recipe.augmentation.noise_folder or record["trim"]:
            return False

        stored_settings = _select_non_default_settings(
            _upgrade_version_1_settings(record["recipe"]), _METADATA_KEYS
        )
        current_settings = _select_non_default_settings(
            flatten_settings(recipe.to_dict()), _METADATA_KEYS
        )
        if stored_settings != current_settings:
            return False
        # The directory name's suffix is the only record of the audio and labels in format 1.
        return record_path.parent.name.endswith(self._compute_version_1_digest(record["recipe"]))

    def _compute_version_1_digest(self, stored_recipe: dict[str, Any]) -> str:
        fields_by_section: dict[str, list[str]] = {}
        optional_fields = []
        settings = flatten_settings(stored_recipe | {"name": "", "description": ""})
        for key, value in settings.items():
            section, _, name = key.rpartition(".")
            if name not in _VERSION_1_OPTIONAL_SETTINGS:
                fields_by_section.setdefault(section, []).append(f"{name}={value!r}")
            elif value != DEFAULT_SETTINGS.get(key, False):
                optional_fields.append(f"{name}={value}")

        recipe_fields = fields_by_section.pop("")
        for section, fields in fields_by_section.items():
            title = _VERSION_1_SECTION_TITLES[section]
            recipe_fields.append(f"{section}={title}({', '.join(fields)})")
        options = ", ".join(repr(option) for option in (*self.options, *optional_fields))
        return self._hash_with_clips(
            f"((Recipe({', '.join(recipe_fields)}), {options}), {_serialize_tasks(self.tasks)})"
        )

    def _hash_with_clips(self, serialized_settings: str) -> str:
        """Hash `serialized_settings`, then the audio digests and targets of each clip group."""
        hasher = hashlib.blake2b(serialized_settings.encode(), digest_size=_DIGEST_SIZE_BYTES)
        for clips in self.clip_groups:
            audio_digests = ", ".join(str(self.audio_stats.digests[clip]) for clip in clips)
            hasher.update(f"[{audio_digests}]".encode())
            for targets in self.tasks.build_targets(clips).values():
                hasher.update(targets.tobytes())
        return hasher.hexdigest()


def _serialize_tasks(tasks: Tasks) -> str:
    columns = ",".join(task.column for task in tasks.auxiliary_tasks)
    classes = [name for task in tasks.auxiliary_tasks for name in task.classes]
    return (
        f"Tasks(labels={tasks.labels!r}, ratings={tasks.ratings!r}, "
        f"second_column={columns!r}, second_classes={classes!r}, "
        f"soft_labels={tasks.soft_labels!r})"
    )


def _select_non_default_settings(
    settings: dict[str, Any], ignored_keys: Collection[str]
) -> dict[str, Any]:
    return {
        key: value
        for key, value in settings.items()
        if key not in ignored_keys and value != DEFAULT_SETTINGS.get(key)
    }


def _upgrade_version_1_settings(stored_recipe: dict[str, Any]) -> dict[str, Any]:
    """Flatten `stored_recipe`, and fold `training.even_corpora` into `training.balance`."""
    settings = flatten_settings(stored_recipe)
    balances_corpora = settings.pop("training.even_corpora", False)
    if balances_corpora and settings["training.balance"] != "corpora":
        settings["training.balance"] += "-and-corpora"
    return settings
