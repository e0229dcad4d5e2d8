"""Labeled speech corpora: loading, validation and splitting."""

from intone.corpora.corpus import Clip, Corpus, Source, Split, SplitPlan
from intone.corpora.loading import CorpusInput, load_corpus
from intone.corpora.read_options import ReadKeywords, ReadOptions

__all__ = [
    "Clip",
    "Corpus",
    "CorpusInput",
    "ReadKeywords",
    "ReadOptions",
    "Source",
    "Split",
    "SplitPlan",
    "load_corpus",
]
