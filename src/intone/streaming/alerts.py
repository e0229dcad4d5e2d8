"""Events for the start and end of each episode of an emotion in a stream."""

from collections.abc import Callable
from itertools import count
from typing import Any, Literal

from intone.inference.episodes import EpisodeTracker
from intone.results import Episode, EpisodeEvent, ModelInfo, Segment


class EpisodeAlerts:
    """Tracks each channel's episodes, and pairs every start event with one end event.

    Args:
        emotion: One of the model's classes.
        model: The model that the events name.
    """

    def __init__(self, emotion: str, model: ModelInfo) -> None:
        self._emotion = emotion
        self._model = model
        self._trackers: dict[int | None, EpisodeTracker] = {}
        self._open_ids: dict[int | None, int] = {}
        self._episode_ids = count()

    def add_segment(self, segment: Segment) -> list[EpisodeEvent]:
        """Add a channel's next complete segment, and return the events that it causes."""
        if segment.channel not in self._trackers:
            self._trackers[segment.channel] = EpisodeTracker(self._emotion)
        tracker = self._trackers[segment.channel]
        return self._build_events(tracker.add_segment(segment), tracker.open_episode)

    def advance_time(self, get_next_start: Callable[[int | None], float]) -> list[EpisodeEvent]:
        """Return the events of the episodes that have timed out.

        Args:
            get_next_start: Returns a lower bound on the start of a channel's next segment, in
                seconds. An infinite one ends every episode.
        """
        events = []
        for channel, tracker in self._trackers.items():
            ended_episodes = tracker.advance_time(get_next_start(channel))
            events += self._build_events(ended_episodes, tracker.open_episode)
        return events

    def _build_events(
        self, ended_episodes: list[Episode], open_episode: Episode | None
    ) -> list[EpisodeEvent]:
        events = []
        for episode in ended_episodes:
            events += self._start_episode(episode)
            events.append(self._build_event(episode, "end"))
            del self._open_ids[episode.channel]
        if open_episode:
            events += self._start_episode(open_episode)
        return events

    def _start_episode(self, episode: Episode) -> list[EpisodeEvent]:
        """Return the start event of `episode`, unless it has already been emitted."""
        if episode.channel in self._open_ids:
            return []
        self._open_ids[episode.channel] = next(self._episode_ids)
        return [self._build_event(episode, "start")]

    def _build_event(self, episode: Episode, state: Literal["start", "end"]) -> EpisodeEvent:
        fields: dict[str, Any] = vars(episode) | {"id": self._open_ids[episode.channel]}
        return EpisodeEvent(**fields, emotion=self._emotion, state=state, model=self._model)
