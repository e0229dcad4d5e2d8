"""The data directory behind the bundled models, and its split into training and test data.

Every benchmark and model-building tool takes this directory as its first argument.
"""

import argparse
import zlib
from dataclasses import replace
from pathlib import Path

from benchmarks.common.external import EXTERNAL_READERS, read_common_voice
from intone.audio import find_audio_files
from intone.corpora import Clip, Corpus, ReadOptions, Source, load_corpus
from intone.corpora.readers.tables import read_corpus_table, read_folds
from intone.labels import EMOTIONS
from intone.utils.filesystem import get_cache_directory

SIX_EMOTIONS = tuple(emotion for emotion in EMOTIONS if emotion != "surprise")
COMMERCIAL_CORPORA = ("crema-d", "emodb", "mesd", "jl-corpus", "banglaser")
RESEARCH_CORPORA = ("ravdess", "nemo")
INDOWAVE = "indowave"
ACTED_CORPORA = (*COMMERCIAL_CORPORA, INDOWAVE, *RESEARCH_CORPORA)
# No model trains on these.
VALIDATION_CORPORA = ("esd", "meld")
READ_SPEECH = ("librispeech", "speechocean762", "picovoice", "fleurs")
# No model trains on conversations. These sets select methods and the class biases.
VALIDATION_CONVERSATIONS = ("ami", "harper-valley", "support-call")
CONVERSATIONS = ("spokenwoz", "ami", "harper-valley")
COMMON_VOICE = "common-voice"
CORPUS_BY_FOLD_FILE = {
    "emodb-speakers": "emodb",
    "emodb-emobox": "emodb",
    "ravdess-emobox": "ravdess",
    "crema-d-speakers": "crema-d",
    "crema-d-emobox": "crema-d",
}
# Glob patterns: the names of ESC-10's files start with their fold number.
TRAINING_NOISE = "[123]-*"
TEST_NOISE = "4-*"
TRAINING_MUSIC = ("hungarian-dance", "vibe-ace")
TEST_MUSIC = "sugar-plum-fairy"
# These corpora have no built-in reader to supply their license metadata.
TABLE_SOURCES = {
    source.name: source
    for source in (
        Source("banglaser", "Das et al. 2022", "CC BY 4.0", True),
        Source("emospeech", "Banga et al. 2019", "CC BY-NC-SA 4.0", False),
        Source("librispeech", "Panayotov et al. 2015", "CC BY 4.0", True),
        Source("speechocean762", "Zhang et al. 2021", "free for commercial use", True),
        Source("picovoice", "Picovoice's speech-to-intent benchmark", "Apache-2.0", True),
        Source("fleurs", "Conneau et al. 2022", "CC BY 4.0", True),
        Source("indowave", "IndoWaveSentiment", "CC BY 4.0", True),
        Source("common-voice", "Mozilla Common Voice 6.1", "CC0 1.0", True),
        Source("esd", "Zhou et al. 2021", "research only", False),
        Source("meld", "Poria et al. 2019", "research only", False),
        Source("ami", "the AMI Meeting Corpus", "CC BY 4.0", True),
        Source("harper-valley", "Wu et al. 2020", "CC BY 4.0", True),
    )
}


class DataDirectory:
    """A directory with the children corpora/, ordinary/, external/, folds/, noise/ and music/."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.noise_directory = self.path / "noise"
        self._crema_d_folds = read_folds(self.get_folds_path("crema-d-speakers"))

    def load_corpora(self, *names: str, labels: tuple[str, ...] = ()) -> Corpus:
        """Load and pool the emotion corpora `names`, keeping only `labels` if any are given."""
        corpora = {}
        for name in names:
            if name in EXTERNAL_READERS:
                corpora[name] = Corpus(EXTERNAL_READERS[name](self.path), [TABLE_SOURCES[name]])
                continue
            directory = self.path / "corpora" / name
            source_path = directory / "labels.csv" if name in TABLE_SOURCES else directory
            corpora[name] = load_corpus(source_path, ReadOptions())
        corpus = _pool_corpora(corpora)
        if not labels:
            return corpus
        return replace(corpus, clips=[clip for clip in corpus.clips if clip.label in labels])

    def load_unlabeled_speech(self, *names: str) -> Corpus:
        """Load and pool the unlabeled speech corpora `names`, with one clip per recording."""
        corpora = {}
        for name in names:
            table_path = self.path / "ordinary" / name / "clips.csv"
            corpora[name] = read_corpus_table(table_path, {}, require_labels=False)
        return _pool_corpora(corpora)

    def load_common_voice(self, *, held_out: bool) -> Corpus:
        """Load the recordings of the held-out tenth of Common Voice's speakers, or of the rest."""
        clips = read_common_voice(self.path, held_out=held_out)
        return _pool_corpora({COMMON_VOICE: Corpus(clips, [TABLE_SOURCES[COMMON_VOICE]])})

    def list_conversations(self, name: str) -> list[Path]:
        """Return the audio files of the conversation set `name` that are assumed to be neutral."""
        directory = self.path / "ordinary" / name
        # The caller of support-call is worried, so only its agent counts as neutral.
        return [path for path in find_audio_files(directory) if path.stem != "caller"]

    def get_music_path(self, name: str) -> Path:
        return self.path / "music" / f"{name}.opus"

    def get_folds_path(self, name: str) -> Path:
        return self.path / "folds" / f"{name}.csv"

    def is_test_clip(self, clip: Clip) -> bool:
        """Return whether `clip` is in fold 1 of CREMA-D, which no bundled model trains on."""
        return self._crema_d_folds.get(clip.id) == "1"


def get_held_out_model_directory(model_name: str, corpus_name: str) -> Path:
    """Return the cache directory of a bundled model's variant that omits one training corpus."""
    return get_cache_directory() / "bundled" / model_name / "held-out" / corpus_name


def is_vad_test_word(clip: Clip) -> bool:
    """Return whether `clip` is among the 20% of MESD's words held out to test the VAD."""
    return clip.corpus == "mesd" and zlib.crc32(clip.columns["sentence"].encode()) % 5 == 0


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser whose first positional argument, `data`, is a `DataDirectory`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=DataDirectory, help="The data directory.")
    return parser


def _pool_corpora(corpora: dict[str, Corpus]) -> Corpus:
    """Concatenate `corpora`, and prefix each speaker ID with its corpus name."""
    clips = []
    sources = []
    for name, corpus in corpora.items():
        # A model's training hashes identify a table's speaker by name alone, so the corpus name
        # has to be part of that name. They drop a prefix that ends in "/".
        separator = ":" if name in TABLE_SOURCES else "/"
        for clip in corpus.clips:
            speaker = clip.speaker and f"{name}{separator}{clip.speaker}"
            clips.append(replace(clip, corpus=name, speaker=speaker))
        sources.append(TABLE_SOURCES.get(name, corpus.sources[0]))
    return Corpus(clips, sources)
