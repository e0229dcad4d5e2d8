"""Find episodes: runs of one speaker's segments that sustain an emotion.

The search is causal, so a live stream and its recording have the same episodes.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from intone.results import Episode, Result, Segment
from intone.utils.arrays import Array

MIN_EPISODE_SCORE = 0.25

# An episode's score is the mean score of its emotion, smoothed by adding this much speech with
# score 0. At score 1, one second gives 0.17 and twenty give 0.8, regardless of the other segments.
_SMOOTHING_SECONDS = 5.0
_EXTENSION_RATIO = 0.5  # an episode extends over speech that scores this fraction of its score
_TIMEOUT_SECONDS = 30.0  # an episode ends if no segment extends it for this long
_MAX_PENDING_SEGMENTS = 1024  # bounds the time per segment; about 40 minutes of speech
_MAX_EPISODES_PER_TRACK = 10


class EpisodeTracker:
    """Finds the episodes of `emotion` in the segments of one track, which arrive in time order.

    Attributes:
        open_episode: The earliest episode that has not ended, or None. Later segments can change
            its score and both of its boundaries.
    """

    def __init__(self, emotion: str) -> None:
        self.open_episode: Episode | None = None
        self._emotion = emotion
        self._pending: list[Segment] = []  # those that can still be part of an episode
        self._open_end_index = 0

    def add_segment(self, segment: Segment) -> list[Episode]:
        """Add the next segment, and return the episodes that ended before it."""
        ended_episodes = self.advance_time(segment.start)
        if len(self._pending) >= _MAX_PENDING_SEGMENTS:
            if self.open_episode:
                ended_episodes.append(self._end_episode(self.open_episode))
            else:
                del self._pending[0]
        self._pending.append(segment)
        self._update_open_episode()
        return ended_episodes

    def advance_time(self, seconds: float) -> list[Episode]:
        """Return the episodes that have ended, given that no new segment starts before `seconds`.

        Pass `math.inf` at the end of the audio.
        """
        ended_episodes = []
        while self.open_episode and seconds - self.open_episode.end > _TIMEOUT_SECONDS:
            ended_episodes.append(self._end_episode(self.open_episode))
        if self._pending and seconds - self._pending[-1].end > _TIMEOUT_SECONDS:
            self._pending = []
        return ended_episodes

    def _end_episode(self, episode: Episode) -> Episode:
        del self._pending[: self._open_end_index]
        self._update_open_episode()
        return episode

    def _update_open_episode(self) -> None:
        self.open_episode = None
        durations, scores = _to_arrays(self._pending, self._emotion)
        # The best episode is found first, and confines the weaker ones that precede it.
        search_end = len(self._pending)
        while search_end:
            score, start, end = _find_best_episode(durations[:search_end], scores[:search_end])
            if score < MIN_EPISODE_SCORE:
                break
            self.open_episode = _build_episode(self._pending[start:end], score)
            self._open_end_index = end
            search_end = start
        if self.open_episode is None:
            # Not even the weakest episode could extend back beyond the minimum of this sum.
            totals = _accumulate_gains(durations, scores, _EXTENSION_RATIO * MIN_EPISODE_SCORE)
            del self._pending[: totals.argmin()]


def find_episodes(result: Result, emotion: str) -> list[Episode]:
    """Return each track's ten best episodes of `emotion`, in descending order of score.

    A result that has speech but no episode gives its best candidate, below MIN_EPISODE_SCORE.

    Args:
        result: A prediction. Each (channel, speaker) track is searched separately.
        emotion: A key of `result.scores`.
    """
    tracks = result.tracks().values()
    episodes = []
    for segments in tracks:
        tracker = EpisodeTracker(emotion)
        track_episodes = [
            episode for segment in segments for episode in tracker.add_segment(segment)
        ]
        track_episodes += tracker.advance_time(math.inf)
        episodes += _sort_by_score(track_episodes)[:_MAX_EPISODES_PER_TRACK]
    if episodes:
        return _sort_by_score(episodes)
    candidates = [
        _find_candidate(run, emotion) for segments in tracks for run in _split_at_gaps(segments)
    ]
    return _sort_by_score(candidates)[:1]


def _sort_by_score(episodes: list[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda episode: -episode.score)


def _split_at_gaps(segments: Sequence[Segment]) -> list[Sequence[Segment]]:
    gap_indices = [
        index
        for index, (previous, segment) in enumerate(pairwise(segments), 1)
        if segment.start - previous.end > _TIMEOUT_SECONDS
    ]
    return [segments[start:end] for start, end in pairwise([0, *gap_indices, len(segments)])]


def _find_candidate(segments: Sequence[Segment], emotion: str) -> Episode:
    """Return the best run's score, with only its best segment: the emotion is not sustained."""
    durations, scores = _to_arrays(segments, emotion)
    score, start, end = _find_best_episode(durations, scores)
    segment_scores = durations * scores / (durations + _SMOOTHING_SECONDS)
    return _build_episode([segments[start + int(segment_scores[start:end].argmax())]], score)


def _build_episode(run: Sequence[Segment], score: float) -> Episode:
    return Episode(run[0].start, run[-1].end, score, channel=run[0].channel, speaker=run[0].speaker)


def _to_arrays(segments: Sequence[Segment], emotion: str) -> tuple[Array, Array]:
    durations = np.array([segment.duration for segment in segments])
    return durations, np.array([segment.scores[emotion] for segment in segments])


def _find_best_episode(durations: Array, scores: Array) -> tuple[float, int, int]:
    """Return the highest score of any run, and that run's index range after extension.

    The score is a ratio, which Dinkelbach's method maximizes: it raises the threshold until no run
    beats it.
    """
    max_score, start, end = 0.0, 0, 1
    while True:
        run = _find_best_run(_accumulate_gains(durations, scores, max_score))
        weighted_sum = (durations[run] * scores[run]).sum()
        score = float(weighted_sum / (durations[run].sum() + _SMOOTHING_SECONDS))
        if not score > max_score:  # also ends the loop on NaN
            break
        max_score, start, end = score, run.start, run.stop
    totals = _accumulate_gains(durations, scores, _EXTENSION_RATIO * max_score)
    return max_score, int(totals[: start + 1].argmin()), end + int(totals[end:].argmax())


def _accumulate_gains(durations: Array, scores: Array, threshold: float) -> Array:
    """Return the prefix sums of duration * (score - `threshold`), starting with 0."""
    return np.cumulative_sum(durations * (scores - threshold), include_initial=True)


def _find_best_run(totals: Array) -> slice:
    """Return the nonempty run with the largest sum, given the prefix sums (Kadane's algorithm)."""
    end = 1 + int((totals[1:] - np.minimum.accumulate(totals[:-1])).argmax())
    return slice(int(totals[:end].argmin()), end)
