"""Selection of the tiers that hold words or utterances, in Praat and ELAN annotations."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from intone.io.transcripts.captions import parse_track_name
from intone.io.transcripts.cues import Cue, NoTranscriptError, ReadRequest

logger = logging.getLogger(__name__)

# The first kind with a keyword in a tier's name applies. The rest of the name is the speaker.
_KEYWORDS_BY_KIND = {
    "ignored": r"phones?|phonemes?|phonetic|syllables?|morph|morphemes?|gloss|glosses|pos|tones?|"
    r"translations?|comments?|notes?|gestures?|gaze|noises?|ref|kan|^mau|^(?:ft|mb|ge|ps)(?=@)",
    "emotion": r"emotions?",
    "words": r"ort-mau|ort|words?",
    "utterances": r"utterances?|sentences?|phrases?|turns?|ipus?|segments?|speech|"
    r"transcripts?|transcriptions?|text|tx|trn",
    "speakers": r"^speakers?$",
}
_PATTERNS_BY_KIND = {
    kind: re.compile(rf"(?<![^\W_])(?:{keywords})(?![^\W_])", re.IGNORECASE)
    for kind, keywords in _KEYWORDS_BY_KIND.items()
}
# In order of precedence. Only the tiers of one kind are read.
_TRANSCRIPT_KINDS = ("words", "utterances", "other")
_SEGMENT_KINDS = ("utterances", "emotion", "speakers", "other", "words")
# The pause labels of Praat, MAUS and the Montreal Forced Aligner.
_PAUSE_LABELS = ("silent", "sil", "sp", "<p:>", "<sil>", "<eps>")
_OVERFLOW_SUFFIX_PATTERN = re.compile(r" \(\d+\)$")  # as in Intone's "emotion (2)"


@dataclass(frozen=True)
class Tier:
    """One layer of annotations.

    Attributes:
        name: The tier's name.
        cues: Its annotations. A cue's `speaker` takes precedence over one in `name`.
        parent_name: The tier that it annotates, as a translation does, if any.
    """

    name: str
    cues: list[Cue]
    parent_name: str | None = None


def group_tiers(named_cues: Iterable[tuple[str, Cue]]) -> list[Tier]:
    """Group (tier name, cue) pairs into tiers."""
    cues_by_name = defaultdict(list)
    for name, cue in named_cues:
        cues_by_name[name].append(cue)
    return [Tier(name, cues) for name, cues in cues_by_name.items()]


def select_tier_cues(tiers: Iterable[Tier], source: object, request: ReadRequest) -> Iterator[Cue]:
    """Yield the labeled intervals of the tiers that best serve `request`.

    Raises:
        NoTranscriptError: If a transcript is requested, and every labeled tier has other content.
    """
    tiers_by_kind = defaultdict(list)
    tier_names = []
    seen_keys = set()
    # In ELAN, an annotation with no value still marks a segment.
    skipped_labels = ("", *_PAUSE_LABELS) if request.is_transcript else _PAUSE_LABELS
    for tier in tiers:
        cues = [cue for cue in tier.cues if (cue.text or "").strip() not in skipped_labels]
        if not cues:
            continue
        tier_names.append(tier.name)
        kind, track_name = _classify_tier(tier)
        # A tier of the same kind as its parent or a sibling has the same speech.
        if tier.parent_name is None or (kind, tier.parent_name) not in seen_keys:
            tiers_by_kind[kind].append((tier.name, track_name, cues))
        seen_keys |= {(kind, tier.name), (kind, tier.parent_name)}
    kinds = _TRANSCRIPT_KINDS if request.is_transcript else _SEGMENT_KINDS
    kind = next((kind for kind in kinds if kind in tiers_by_kind), "")
    if not kind and tier_names:
        raise NoTranscriptError(
            f"{source} has no tier of words or utterances; name one 'words' or 'utterances' "
            f"(its tiers are {', '.join(tier_names):.200})"
        )

    selected_tiers = tiers_by_kind[kind]
    if len(selected_tiers) < len(tier_names):
        names = ", ".join(repr(name) for name, _, _ in selected_tiers)
        logger.info("%s: reading the tiers %.200s", source, names)
    for _, track_name, cues in selected_tiers:
        # Several tiers with unknown names are speakers, but a single one can have any name.
        is_unnamed = kind == "other" and len(selected_tiers) == 1
        channel, speaker = parse_track_name("" if is_unnamed else track_name)
        is_word = kind == "words" and not any(" " in (cue.text or "").strip() for cue in cues)
        for cue in cues:
            yield cue._replace(
                speaker=cue.text if kind == "speakers" else cue.speaker or speaker,
                channel=cue.channel if channel is None else channel,
                is_word=is_word,
            )


def _classify_tier(tier: Tier) -> tuple[str, str]:
    """Return the tier's kind, and the part of its name that denotes a speaker or channel."""
    name = _OVERFLOW_SUFFIX_PATTERN.sub("", tier.name)
    for kind, pattern in _PATTERNS_BY_KIND.items():
        if not pattern.search(name):
            continue
        if tier.parent_name:
            return kind, name.partition("@")[2]
        return kind, pattern.sub("", name, count=1).strip(" -_@.:")
    return "ignored" if tier.parent_name else "other", name
