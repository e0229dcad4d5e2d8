"""The terminal view of `intone stream`: a log of final segments above live score bars."""

from collections.abc import Iterable, Sequence

from rich.bar import Bar
from rich.live import Live
from rich.table import Table
from rich.text import Text

from intone.reports.palette import get_label_colors
from intone.reports.text import format_clock_time
from intone.results import EpisodeEvent, Event, Span, format_track_name
from intone.streaming.events import StreamEvent
from intone.utils.progress import escape_control_characters

_BAR_WIDTH = 30
_MIN_TABLE_WIDTH = 48


def display_events(events: Iterable[StreamEvent], labels: Sequence[str]) -> None:
    """Print each final event and episode event, and keep one score bar per label up to date."""
    colors = get_label_colors(labels)
    with Live(_build_score_table(None, colors), transient=True) as live:
        for event in events:
            if isinstance(event, EpisodeEvent):
                live.console.print(Text(_format_episode_event(event), "bold"))
                continue
            if event.final:
                live.console.print(Text(_format_event(event)))
            live.update(_build_score_table(event, colors), refresh=True)


def _format_span(span: Span) -> str:
    time_range = f"{format_clock_time(span.start)}-{format_clock_time(span.end)}"
    return f"{time_range}  {format_track_name(span.channel, None)}".rstrip()


def _format_episode_event(event: EpisodeEvent) -> str:
    verb = "started" if event.state == "start" else "ended"
    description = f"{event.emotion} episode {verb}, score {event.score:.2f}"
    return escape_control_characters(f"{_format_span(event)}  {description}")


def _format_event(event: Event) -> str:
    parts = [_format_span(event)]
    if event.scores:
        parts.append(f"{event.emotion or 'unsure'} {event.confidence:.2f}")
    parts += [f"{name} {value:.2f}" for name, value in event.ratings.items()]
    return escape_control_characters("  ".join(parts))


def _build_score_table(event: Event | None, colors: dict[str, str]) -> Table:
    title = "Listening; press Ctrl-C to stop"
    if event is not None and not event.final:
        title = _format_event(event)
    table = Table(
        title=Text(title),
        title_justify="left",
        box=None,
        show_header=False,
        min_width=_MIN_TABLE_WIDTH,
    )
    for label, color in colors.items():
        score = event.scores[label] if event else 0.0
        bar = Bar(size=1, begin=0, end=score, width=_BAR_WIDTH, color=color)
        table.add_row(Text(escape_control_characters(label)), bar, f"{score:.2f}")
    return table
