"""Conversion of a stream's utterances to provisional and final events."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from intone.inference.pipeline import average_segments
from intone.inference.postprocessing import (
    DecisionRule,
    LogitAdjustment,
    ScoredSegment,
    postprocess_segment,
)
from intone.inference.scoring import SegmentScorer
from intone.inference.speaker_baseline import SpeakerBaselines
from intone.results import EpisodeEvent, Event, ModelInfo, Segment, Span
from intone.streaming.alerts import EpisodeAlerts
from intone.streaming.provisional import RunningScore, apply_hysteresis
from intone.vad.utterance import Utterance

type StreamEvent = Event | EpisodeEvent


@dataclass
class _ChannelState:
    """The segment or turn on one channel that has not had its final event."""

    event_id: int
    running_score: RunningScore
    start: float | None = None
    end: float = 0.0
    last_emitted: Segment | None = None
    # The average of the turn's completed segments; its duration is their total duration.
    turn_average: Segment | None = None


class EventBuilder:
    """Scores a stream's utterances and builds their events.

    Args:
        scorer: Computes the raw outputs of an utterance.
        logit_adjustment: The speaker bias and class priors to apply.
        decision_rule: Chooses each event's emotion.
        model: The model that the events name.
        turns: Whether all of a channel's speech until `end_turn` has one final event, rather
            than one per segment.
        alert: The class whose episodes have events, if any.
        rescore_seconds: The interval between the forward passes for provisional events.
    """

    def __init__(
        self,
        scorer: SegmentScorer,
        logit_adjustment: LogitAdjustment,
        decision_rule: DecisionRule,
        model: ModelInfo,
        *,
        turns: bool,
        alert: str | None,
        rescore_seconds: float,
    ) -> None:
        self._scorer = scorer
        self._logit_adjustment = logit_adjustment
        self._baselines = SpeakerBaselines(scorer.config, logit_adjustment)
        self._decision_rule = decision_rule
        self._model = model
        self._merge_turns = turns
        self._alerts = None if alert is None else EpisodeAlerts(alert, model)
        self._rescore_seconds = rescore_seconds
        event_ids = count()
        self._states: dict[int | None, _ChannelState] = defaultdict(
            lambda: _ChannelState(next(event_ids), RunningScore(rescore_seconds))
        )

    def process_partial_utterance(self, utterance: Utterance) -> Event:
        """Return the provisional event for an utterance that has not ended."""
        state = self._states[utterance.channel]
        if state.last_emitted and not state.running_score.is_outdated(utterance):
            return self._emit_provisional_event(utterance, state.last_emitted)
        scored = state.running_score(utterance, self._scorer)
        segment = self._average_with_turn(self._postprocess_scores(scored), state)
        return self._emit_provisional_event(utterance, segment)

    def process_complete_utterance(self, utterance: Utterance) -> Iterator[StreamEvent]:
        """Yield one event per segment of `utterance`: final, or provisional if merging turns.

        Each is followed by the episode events that its segment causes.
        """
        for scored in self._scorer(utterance):
            state = self._states[scored.channel]
            segment = self._postprocess_scores(scored)
            self._baselines.add_segment(scored)
            if self._merge_turns:
                state.turn_average = self._average_with_turn(segment, state)
                state.running_score = RunningScore(self._rescore_seconds)
                yield self._emit_provisional_event(scored, state.turn_average)
            else:
                del self._states[scored.channel]
                state.start, state.end = segment.start, segment.end
                yield self._build_event(segment, state, scored.channel, final=True)
            if self._alerts:
                yield from self._alerts.add_segment(segment)

    def advance_time(self, get_next_start: Callable[[int | None], float]) -> list[EpisodeEvent]:
        """Return the events of the episodes that have timed out; see `EpisodeAlerts`."""
        return self._alerts.advance_time(get_next_start) if self._alerts else []

    def end_turn(self) -> list[Event]:
        """Return the final event of every open turn, and clear the state of all channels."""
        events = [
            self._build_event(state.turn_average, state, channel, final=True)
            for channel, state in self._states.items()
            if state.turn_average
        ]
        self._states.clear()
        return events

    def _postprocess_scores(self, scored: ScoredSegment) -> Segment:
        return postprocess_segment(
            self._baselines.correct_segment(scored),
            self._scorer.config,
            self._logit_adjustment,
            self._decision_rule,
        )

    def _average_with_turn(self, segment: Segment, state: _ChannelState) -> Segment:
        """Average `segment` with the turn's completed segments, if any."""
        if state.turn_average is None:
            return segment
        total_speech = Span(0, state.turn_average.duration + segment.duration)
        return average_segments([state.turn_average, segment], total_speech, self._decision_rule)

    def _emit_provisional_event(self, span: Span, candidate: Segment) -> Event:
        state = self._states[span.channel]
        if state.start is None:
            state.start = span.start
        state.end = span.end
        state.last_emitted = apply_hysteresis(candidate, state.last_emitted, self._decision_rule)
        return self._build_event(state.last_emitted, state, span.channel, final=False)

    def _build_event(
        self, segment: Segment, state: _ChannelState, channel: int | None, *, final: bool
    ) -> Event:
        """Return an event with the scores of `segment`, and the ID and time range of `state`."""
        fields: dict[str, Any] = vars(segment) | {
            "start": state.start,
            "end": state.end,
            "channel": channel,
            "id": state.event_id,
        }
        return Event(**fields, final=final, model=self._model)
