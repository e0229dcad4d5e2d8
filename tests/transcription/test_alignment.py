from intone.results import Span
from intone.transcription.alignment import align_words


def test_align_words_divides_a_cue_by_speech_time_and_counts_distant_words():
    segments = [Span(0, 1), Span(9, 10), Span(10, 11)]
    cues = [Span(0, 11, text=" aa bb cc"), Span(5, 5, text=" no")]
    aligned_segments, unaligned_count = align_words(segments, cues)
    assert [segment.text for segment in aligned_segments] == ["aa", "bb", "cc"]
    assert unaligned_count == 1


def test_align_words_assigns_overlapping_speech_to_the_speakers_channel():
    segments = [Span(0, 6, channel=0), Span(4, 10, channel=1)]
    words = [
        Span(time, time, speaker=speaker, text=f" {speaker}")
        for time, speaker in [(1, "A"), (2, "A"), (5, "A"), (5, "B"), (8, "B"), (9, "B")]
    ]
    both_channels, _ = align_words(segments, words)
    assert [segment.text for segment in both_channels] == ["A A A", "B B B"]
    second_channel, _ = align_words(segments[1:], words)
    assert [segment.text for segment in second_channel] == ["B B B"]


def test_align_words_follows_the_channel_in_overlapping_speech():
    segments = [Span(0, 10, channel=0), Span(4, 5, channel=1)]
    words = [Span(1, 9, channel=0, text=" a long story"), Span(4, 5, channel=1, text=" yes")]
    aligned_segments, _ = align_words(segments, words)
    assert [segment.text for segment in aligned_segments] == ["a long story", "yes"]


def test_align_words_sets_only_missing_speakers():
    segments = [Span(0, 3), Span(4, 5, speaker="speaker_1"), Span(9, 10)]
    words = [
        Span(0, 1, speaker="Ann", text=" so"),
        Span(1, 3, speaker="Bob", text=" not really"),
        Span(4, 5, speaker="Ann", text=" oh"),
    ]
    aligned_segments, _ = align_words(segments, words)
    assert [segment.speaker for segment in aligned_segments] == ["Bob", "speaker_1", None]
