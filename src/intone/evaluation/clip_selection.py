"""Selection of the clips on which saved models can be scored."""

from collections.abc import Sequence
from dataclasses import replace

from intone.corpora import Clip, Corpus
from intone.corpora.splits import select_test_clips
from intone.errors import CorpusError
from intone.labels import find_label
from intone.recognizer import Recognizer


def select_common_classes(corpus: Corpus, recognizers: Sequence[Recognizer]) -> Corpus:
    """Keep the clips whose class every model has, so that all models get the same test set."""
    common_labels = {
        label
        for label in {clip.label for clip in corpus.clips}
        if label and all(find_label(label, recognizer.labels) for recognizer in recognizers)
    }
    clips = [clip for clip in corpus.clips if clip.label in common_labels]
    if not clips:
        raise CorpusError(
            "the corpus has no class that all the models have; "
            "map its labels with --label-map OLD=NEW"
        )
    notes = list(corpus.notes)
    if skipped_count := len(corpus.clips) - len(clips):
        notes.append(f"{skipped_count} clips were skipped because not every model has their class")
    return replace(corpus, clips=clips, notes=notes)


def select_held_out_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Apply each pooled corpus's split column separately, since some may have none."""
    held_out_clips: list[Clip] = []
    for corpus_name in dict.fromkeys(clip.corpus for clip in clips):
        held_out_clips += select_test_clips([clip for clip in clips if clip.corpus == corpus_name])
    return held_out_clips


def match_model_labels(
    clips: Sequence[Clip], recognizer: Recognizer
) -> tuple[list[Clip], list[str]]:
    """Return the clips that the model can score, with its class names, and notes on the others."""
    rating_names = recognizer.config.ratings
    model_labels = {
        label: find_label(label, recognizer.labels) if label else None
        for label in {clip.label for clip in clips}
    }
    matched_clips = []
    unmatched_labels = []
    for clip in clips:
        model_label = model_labels[clip.label]
        if model_label or any(name in clip.columns for name in rating_names):
            matched_clips.append(replace(clip, label=model_label))
        else:
            unmatched_labels.append(clip.label or "no label")
    if not unmatched_labels:
        return matched_clips, []
    label_list = ", ".join(sorted(set(unmatched_labels)))
    if not matched_clips:
        raise CorpusError(
            f"the model predicts {', '.join([*recognizer.labels, *rating_names])}, but the corpus "
            f"has only {label_list}; map its labels with --label-map OLD=NEW"
        )
    note = (
        f"{len(unmatched_labels)} clips were skipped because the model does not have their class: "
        f"{label_list}"
    )
    return matched_clips, [note]
