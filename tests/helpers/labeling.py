"""Labeling sessions on a synthetic pool, which needs no audio and no inference."""

import numpy as np

from intone.adaptation.classes import resolve_labels, save_labels
from intone.adaptation.examples import Examples
from intone.adaptation.label_table import LabelTable
from intone.adaptation.pool import Pool
from intone.adaptation.session import LabelingSession
from intone.corpora import Clip
from intone.models import BUNDLED_DIRECTORY, ModelConfig

PARENT_CONFIG = ModelConfig.read(BUNDLED_DIRECTORY / "fast")


def start_session(table_path, labels=(), file_names=("a.wav", "b.wav"), seed=0, channel=None):
    """Start a session on 20 segments of each file, in an order that depends on `seed`."""
    rng = np.random.default_rng(seed)
    clips = []
    for name in file_names:
        path = table_path.parent / name
        path.touch()
        clips += [
            Clip(id=name, path=path, corpus="", start=start, end=start + 1.5, channel=channel)
            for start in (np.arange(20) * 2 + 0.125).tolist()
        ]
    rng.shuffle(clips)
    examples = Examples(
        logits=rng.normal(size=(len(clips), len(PARENT_CONFIG.labels))).astype(np.float32),
        features=rng.normal(size=(len(clips), 4)).astype(np.float32),
        speech_seconds=np.full(len(clips), 1.5, np.float32),
    )
    table = LabelTable(table_path)
    session_labels = resolve_labels(labels, table, PARENT_CONFIG.labels)
    table.create_if_missing()
    save_labels(session_labels, table)
    return LabelingSession(Pool(clips, examples), table, session_labels, PARENT_CONFIG)


def answer_question(session, label):
    """Answer the current question, and return the answer's ID."""
    return session.record_answer(session.get_state()["question"]["id"], label)
