from itertools import pairwise

import pytest

from intone.inference.episodes import find_episodes
from intone.results import Result, Segment

# A turn is (speaker, duration in seconds, anger score).
CALM_TURNS = [("a", 4, 0.02), ("b", 4, 0.02)]
ANGRY_TURNS = [("a", 3, 0.7), ("b", 5, 0.02)] * 3
SHORT_ANGRY_TURN = ("a", 0.6, 1.0)


def find_anger_episodes(*turns):
    segments = []
    time = 0
    for speaker, seconds, anger_score in turns:
        scores = {"anger": anger_score, "neutral": 1 - anger_score}
        segments.append(Segment(time, time + seconds, None, None, scores, speaker=speaker))
        time += seconds + 0.5
    return find_episodes(Result("call", time, None, None, {}, segments), "anger")


def compute_top_score(*turns):
    return find_anger_episodes(*turns)[0].score


def test_episode_score_discounts_isolated_short_segments():
    sustained_score = compute_top_score(*ANGRY_TURNS)
    assert compute_top_score(*CALM_TURNS, SHORT_ANGRY_TURN, *CALM_TURNS) < sustained_score / 3
    repeated_turns = [SHORT_ANGRY_TURN, *CALM_TURNS * 5] * 30
    assert compute_top_score(*repeated_turns) < sustained_score / 2


def test_episode_score_is_independent_of_surrounding_calm_speech():
    padded_score = compute_top_score(*CALM_TURNS * 200, *ANGRY_TURNS, *CALM_TURNS * 200)
    assert padded_score == pytest.approx(compute_top_score(*ANGRY_TURNS))


def test_episode_belongs_to_one_speaker_and_spans_other_speakers_turns():
    (episode,) = find_anger_episodes(*CALM_TURNS, *ANGRY_TURNS, *CALM_TURNS)
    assert episode.speaker == "a"
    assert episode.start == 9
    assert episode.end == 30


def test_distant_episodes_are_separate_and_sorted_by_score():
    episodes = find_anger_episodes(*ANGRY_TURNS, ("b", 60, 0.02), ("a", 8, 0.95), ("a", 8, 0.9))
    assert [episode.start for episode in episodes] == [87.5, 0]
    assert [round(episode.score, 1) for episode in episodes] == [0.7, 0.4]


def test_episode_has_its_own_score_and_not_that_of_a_stronger_one():
    episodes = find_anger_episodes(*[("a", 6, 0.4)] * 10, ("b", 60, 0.02), ("a", 5, 1))
    assert [episode.score for episode in episodes] == pytest.approx([0.5, 24 / 65])
    assert episodes[1].start == 0


def test_episode_ends_after_30_seconds_of_the_speakers_calm_speech():
    angry_turns = [("a", 8, 1)] * 10
    assert len(find_anger_episodes(*angry_turns, ("a", 5, 0), *angry_turns)) == 1
    assert len(find_anger_episodes(*angry_turns, *[("a", 5, 0)] * 6, *angry_turns)) == 2


def test_call_without_episode_gives_its_best_segment():
    (candidate,) = find_anger_episodes(*CALM_TURNS, ("a", 1, 0.3), ("a", 2, 0.4), ("b", 40, 0))
    assert (candidate.start, candidate.end) == (10.5, 12.5)
    assert candidate.score == pytest.approx(1.1 / 8)


def test_episodes_of_one_speaker_do_not_overlap():
    mild_turns = [("a", 4, 0.4)] * 3
    calm_turn = ("a", 1, 0)
    episodes = find_anger_episodes(*mild_turns, calm_turn, ("a", 25, 1), calm_turn, *mild_turns)
    assert len(episodes) > 1
    for earlier, later in pairwise(sorted(episodes, key=lambda episode: episode.start)):
        assert earlier.end <= later.start
