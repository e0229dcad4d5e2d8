"""Reader of corpora that have one subdirectory per class."""

from collections.abc import Sequence
from pathlib import Path

from intone.corpora.corpus import Clip, Corpus, Source
from intone.errors import CorpusError
from intone.io.subsets import parse_subset_name
from intone.labels import normalize_label


def read_class_directories(directory: Path, files: Sequence[Path]) -> Corpus:
    """Read a corpus laid out as LABEL/**/clip.wav or as {train,dev,test}/LABEL/**/clip.wav.

    Args:
        directory: The corpus's root directory, whose name is the corpus name.
        files: The audio files below `directory`.

    Raises:
        CorpusError: If no file is in a class directory.
    """
    corpus_name = directory.resolve().name
    relative_paths = [path.relative_to(directory) for path in files]
    top_level_names = {path.parts[0] for path in relative_paths if len(path.parts) > 1}
    has_split_directories = all(parse_subset_name(name) for name in top_level_names)
    label_depth = 1 if has_split_directories else 0

    clips = []
    for path, relative_path in zip(files, relative_paths, strict=True):
        directory_names = relative_path.parts[:-1]
        if len(directory_names) <= label_depth:
            continue
        clip = Clip(
            id=relative_path.as_posix(),
            path=path,
            corpus=corpus_name,
            label=normalize_label(directory_names[label_depth]),
            columns={"split": directory_names[0].lower()} if has_split_directories else {},
        )
        clips.append(clip)
    if not clips:
        raise CorpusError(
            f"{directory} contains audio but no labels: it is not a known corpus and has no class "
            "subdirectories. If the labels are in a table, pass the table's path"
        )
    notes = []
    if skipped_count := len(files) - len(clips):
        notes.append(f"{skipped_count} files outside the class directories were skipped")
    return Corpus(clips, [Source(corpus_name)], notes)
