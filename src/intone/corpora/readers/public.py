"""Readers of public corpora whose labels are encoded in the file names."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from intone.corpora.corpus import Clip, Corpus, Source
from intone.corpora.readers.metadata import read_metadata_rows
from intone.labels import standardize_label

type _Fields = dict[str, str]

_EMODB_LABELS = {
    "W": "anger",
    "L": "boredom",
    "E": "disgust",
    "A": "fear",
    "F": "joy",
    "T": "sadness",
    "N": "neutral",
}
_EMODB_MALE_SPEAKERS = ("03", "10", "11", "12", "15")
_RAVDESS_LABELS = ("neutral", "calm", "joy", "sadness", "anger", "fear", "disgust", "surprise")
_MESD_VOICE_TYPES = {"F": "female", "M": "male", "C": "child"}
_CREMA_D_VOTE_LABELS = {
    "A": "anger",
    "D": "disgust",
    "F": "fear",
    "H": "joy",
    "N": "neutral",
    "S": "sadness",
}
_CREMA_D_ID_LENGTH = len("1001_DFA_ANG_XX")


@dataclass(frozen=True)
class FileNameReader:
    """The reader of one corpus whose file names contain the label and the speaker.

    Attributes:
        source: The corpus's name, citation and license.
        language: The value of each clip's `language` column.
        stem_pattern: A regular expression for file stems. Its named groups are the clip's fields:
            `label`, `speaker` and any metadata columns.
        decode_fields: Returns the fields that must be decoded or derived from the matched ones.
        directory_pattern: A regular expression for the lowercase names of the subdirectories in
            which the corpus is distributed.
        add_metadata: Adds the content of the corpus's metadata tables to its clips.
        note: A message for the user whenever the corpus is loaded.
    """

    source: Source
    language: str
    stem_pattern: str
    decode_fields: Callable[[_Fields], _Fields] | None = None
    directory_pattern: str = ""
    add_metadata: Callable[[Path, list[Clip]], list[Clip]] | None = None
    note: str = ""

    def read_corpus(self, directory: Path, files: Sequence[Path]) -> Corpus | None:
        """Read the audio `files` below `directory`, or return None if they are another corpus."""
        clips = list(self._parse_file_names(files))
        if len(clips) <= len(files) / 2 or not self._has_published_layout(clips):
            return None
        notes = [self.note] if self.note else []
        if skipped_count := len(files) - len(clips):
            notes.append(
                f"{skipped_count} files that do not match the naming scheme of "
                f"{self.source.name} were skipped"
            )
        # Downloads often contain each clip twice, as WAV and MP3 or in a nested copy. WAV files
        # sort last, so they take precedence.
        clips.sort(key=lambda clip: clip.path.suffix == ".wav")
        clip_by_id = {clip.id: clip for clip in clips}
        clips = [clip_by_id[clip_id] for clip_id in sorted(clip_by_id)]
        if self.add_metadata:
            clips = self.add_metadata(directory, clips)
        return Corpus(clips, [self.source], notes)

    def _parse_file_names(self, files: Sequence[Path]) -> Iterator[Clip]:
        pattern = re.compile(self.stem_pattern, re.IGNORECASE)
        for path in files:
            match = pattern.fullmatch(path.stem)
            if not match:
                continue
            fields = match.groupdict()
            if self.decode_fields:
                fields |= self.decode_fields(fields)
            fields["language"] = self.language
            label = standardize_label(fields.pop("label"))
            speaker = fields.pop("speaker")
            yield Clip(
                id=path.stem,
                path=path,
                corpus=self.source.name,
                label=label,
                speaker=speaker,
                columns=fields,
            )

    def _has_published_layout(self, clips: Sequence[Clip]) -> bool:
        """Return False if the user sorted the files into directories, which are then classes."""
        directories = {clip.path.parent for clip in clips}
        speakers = {clip.speaker for clip in clips}
        directory_speaker_pairs = {(clip.path.parent, clip.speaker) for clip in clips}
        has_speaker_directories = len(directories) == len(speakers) == len(directory_speaker_pairs)
        if len(directories) == 1 or has_speaker_directories:
            return True
        return all(re.fullmatch(self.directory_pattern, path.name.lower()) for path in directories)


def _decode_emodb_fields(fields: _Fields) -> _Fields:
    return {
        "label": _EMODB_LABELS[fields["label"].upper()],
        "gender": "male" if fields["speaker"] in _EMODB_MALE_SPEAKERS else "female",
    }


def _decode_ravdess_fields(fields: _Fields) -> _Fields:
    return {
        "label": _RAVDESS_LABELS[int(fields["label"]) - 1],
        "level": "normal" if fields["level"] == "01" else "strong",
        "gender": "male" if int(fields["speaker"]) % 2 == 1 else "female",
    }


def _decode_mesd_fields(fields: _Fields) -> _Fields:
    voice_type = _MESD_VOICE_TYPES[fields["speaker"].upper()]
    return {"speaker": voice_type, "gender": voice_type}


def _decode_tess_fields(fields: _Fields) -> _Fields:
    return {
        "speaker": fields["speaker"].upper()[:2] + "F",  # One published file has OA for OAF.
        "label": "surprise" if fields["label"].lower() == "ps" else fields["label"],
        "gender": "female",
    }


def _read_optional_table(directory: Path, name: str, delimiter: str = ",") -> list[_Fields]:
    """Return the rows of the table `name` in `directory` or its parent; none if it is absent."""
    for path in (directory / name, directory.resolve().parent / name):
        if path.is_file():
            return read_metadata_rows(path, delimiter)
    return []


def _add_nemo_metadata(directory: Path, clips: list[Clip]) -> list[Clip]:
    demographics_by_speaker = {
        row["speaker_id"].strip(): {"gender": row["gender"], "age": row["age"]}
        for row in _read_optional_table(directory, "data.tsv", "\t")
    }
    updated_clips = []
    for clip in clips:
        demographics = demographics_by_speaker.get(clip.speaker or "", {})
        updated_clips.append(replace(clip, columns={**clip.columns, **demographics}))
    return updated_clips


def _add_crema_d_metadata(directory: Path, clips: list[Clip]) -> list[Clip]:
    demographics_by_speaker = {
        row["ActorID"]: {"gender": row["Sex"].lower(), "age": row["Age"], "race": row["Race"]}
        for row in _read_optional_table(directory, "VideoDemographics.csv")
    }
    # The unnamed first column numbers the audio-only ratings from 100001.
    vote_row_by_id = {
        row["fileName"]: row
        for row in _read_optional_table(directory, "processedResults/tabulatedVotes.csv")
        if row[""].startswith("1")
    }
    updated_clips = []
    for clip in clips:
        columns = {**clip.columns, **demographics_by_speaker.get(clip.speaker or "", {})}
        votes = {}
        # One published file name lacks its final X.
        clip_id = clip.id.replace("1040_ITH_SAD_X", "1040_ITH_SAD_XX")[:_CREMA_D_ID_LENGTH]
        if row := vote_row_by_id.get(clip_id):
            counts = {label: int(row[letter]) for letter, label in _CREMA_D_VOTE_LABELS.items()}
            total = sum(counts.values())
            votes = {label: count / total for label, count in counts.items() if count}
            columns["intensity"] = row["meanEmoResp"]
        updated_clips.append(replace(clip, columns=columns, votes=votes))
    return updated_clips


PUBLIC_CORPORA = (
    FileNameReader(
        source=Source(
            "emodb",
            "Burkhardt et al. 2005",
            "CC0 1.0, as republished by audEERING",
            commercial_use=True,
        ),
        language="german",
        stem_pattern=r"(?P<speaker>\d\d)(?P<sentence>[ab]\d\d)(?P<label>[WLEAFTN])[a-z]",
        decode_fields=_decode_emodb_fields,
    ),
    FileNameReader(
        source=Source("crema-d", "Cao et al. 2014", "ODbL 1.0", commercial_use=True),
        language="english",
        stem_pattern=(
            r"(?P<speaker>1\d{3})_(?P<sentence>[A-Z]{3})_(?P<label>ANG|DIS|FEA|HAP|NEU|SAD)"
            r"_(?P<level>LO|MD|HI|XX?)"
        ),
        directory_pattern=r"audiowav|audiomp3|videoflash",
        add_metadata=_add_crema_d_metadata,
    ),
    FileNameReader(
        source=Source("mesd", "Duville et al. 2021", "CC BY 4.0", commercial_use=True),
        language="spanish",
        stem_pattern=(
            r"(?P<label>anger|disgust|fear|happiness|neutral|sadness)"
            r"_(?P<speaker>[FMC])_[AB]_(?P<sentence>.+)"
        ),
        decode_fields=_decode_mesd_fields,
        note="MESD has no speaker IDs; its voice types (female, male, child) are used instead",
    ),
    FileNameReader(
        source=Source("jl-corpus", "James et al. 2018", "CC0 1.0", commercial_use=True),
        language="english",
        stem_pattern=(
            r"(?P<speaker>(?P<gender>female|male)[12])_(?P<label>[a-z]+)_(?P<sentence>\d+)[ab]_\d"
        ),
    ),
    FileNameReader(
        source=Source(
            "ravdess", "Livingstone and Russo 2018", "CC BY-NC-SA 4.0", commercial_use=False
        ),
        language="english",
        stem_pattern=(
            r"0[13]-01-(?P<label>0[1-8])-(?P<level>0[12])-(?P<sentence>0[12])"
            r"-0[12]-(?P<speaker>\d\d)"
        ),
        decode_fields=_decode_ravdess_fields,
        directory_pattern=r"actor_\d+|audio_speech.*",
    ),
    FileNameReader(
        source=Source("nemo", "Christop 2024", "CC BY-NC-SA 4.0", commercial_use=False),
        language="polish",
        stem_pattern=(
            r"(?P<speaker>(?-i:[A-Z]{2})\d)"
            r"_(?P<label>anger|fear|happiness|neutral|sadness|surprised)_(?P<sentence>\d+)"
        ),
        add_metadata=_add_nemo_metadata,
    ),
    FileNameReader(
        source=Source(
            "tess", "Pichora-Fuller and Dupuis 2020", "CC BY-NC 4.0", commercial_use=False
        ),
        language="english",
        stem_pattern=(
            r"(?P<speaker>[OY]AF?)_(?P<sentence>[a-z]+)"
            r"_(?P<label>angry|disgust|fear|happy|neutral|ps|sad)"
        ),
        decode_fields=_decode_tess_fields,
        directory_pattern=r"[oy]af_.+|tess.*",
    ),
)
