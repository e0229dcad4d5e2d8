"""The `--plot` figure: spectrogram, attention weights, emotion timeline and scores."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from intone.audio import SAMPLE_RATE, Block, Gap, Recording
from intone.features.vad import (
    VAD_BAND_COUNT,
    VAD_HOP_SAMPLES,
    VAD_OVERLAP_SAMPLES,
    compute_vad_features,
)
from intone.reports.figures import create_figure
from intone.reports.palette import get_label_colors
from intone.results import Result, format_track_name
from intone.utils.arrays import Matrix
from intone.utils.progress import escape_control_characters

# A segment's start and end in seconds, and its pooling weights averaged over attention heads.
AttentionSpan = tuple[float, float, Matrix]

_FRAMES_PER_SECOND = SAMPLE_RATE // VAD_HOP_SAMPLES
_MAX_SPECTROGRAM_COLUMNS = 3000
_DYNAMIC_RANGE_DB = 70
_POWER_FLOOR_DB = -140
_MEL_BAND_BY_KHZ = {0.5: 9.8, 1: 20.6, 2: 35.0, 4: 49.5}  # tick positions on the frequency axis
_MAX_LEGEND_COLUMNS = 8
_CHARACTER_WIDTH_FRACTION = 0.008  # width of one label character, relative to the time axis
_NO_EMOTION_COLOR = "#e4e4e4"
_DARK_COLORS = ("#0072b2", "#332288")  # these palette entries need white text


def plot_recording(
    result: Result,
    recording: Recording,
    attention: Sequence[AttentionSpan],
    labels: Sequence[str],
    path: Path,
) -> None:
    """Draw one recording's predictions and save the figure.

    Args:
        result: The prediction for `recording`.
        recording: The audio, which is decoded again for the spectrogram.
        attention: Pooling weights per segment. If empty, that panel is omitted.
        labels: The model's class labels. If empty, ratings are plotted instead of scores.
        path: The output file. Its suffix selects the image format.
    """
    track_count = max(1, len(result.tracks()))
    panel_heights = [2.4, 0.45 * track_count, 1.6]
    if attention:
        panel_heights.insert(1, 1.2)
    duration = max([result.duration, 0.01, *(segment.end for segment in result.segments)])
    colors = get_label_colors(labels)
    with create_figure(11, sum(panel_heights) + 0.9) as figure:
        panels = figure.subplots(len(panel_heights), sharex=True, height_ratios=panel_heights)
        panels[0].set_title(escape_control_characters(_format_title(result, labels)))
        _draw_spectrogram(panels[0], recording.iter_mono_blocks(), duration)
        if attention:
            _draw_attention(panels[1], attention)
        _draw_timeline(panels[-2], result, colors)
        if labels:
            _draw_scores(panels[-1], result, colors)
        else:
            _draw_ratings(panels[-1], result)
        panels[-1].set(xlabel="time (s)", xlim=(0, duration))
        handles = [
            Patch(color=color, label=escape_control_characters(label))
            for label, color in colors.items()
        ]
        column_count = max(1, min(len(handles), _MAX_LEGEND_COLUMNS))
        figure.legend(handles=handles, loc="outside lower center", ncols=column_count)
        figure.savefig(path, dpi=130)


def _format_title(result: Result, labels: Sequence[str]) -> str:
    if not labels:
        return str(result.file)
    prediction = result.emotion or ("unsure" if result.scores else "no speech")
    confidence_suffix = "" if result.confidence is None else f" ({result.confidence:.2f})"
    return f"{result.file}: {prediction}{confidence_suffix}"


def _compute_spectrogram(mono_blocks: Iterable[Block], duration: float) -> Matrix:
    """Return mel power as (columns, bands), max-pooled while decoding so that memory is bounded."""
    total_frames = max(1, math.ceil(duration * _FRAMES_PER_SECOND))
    column_count = min(total_frames, _MAX_SPECTROGRAM_COLUMNS)
    spectrogram = np.zeros((column_count, VAD_BAND_COUNT), np.float32)
    buffer = np.zeros(VAD_OVERLAP_SAMPLES, np.float32)
    next_frame = 0
    for block in mono_blocks:
        if isinstance(block, Gap):
            next_frame += block.sample_count // VAD_HOP_SAMPLES
            continue
        buffer = np.concatenate([buffer, block])
        frame_count = (len(buffer) - VAD_OVERLAP_SAMPLES) // VAD_HOP_SAMPLES
        if not frame_count:
            continue
        frame_indices = np.arange(next_frame, min(next_frame + frame_count, total_frames))
        column_indices = frame_indices * column_count // total_frames
        mel_power = compute_vad_features(buffer)[: len(frame_indices)]
        np.maximum.at(spectrogram, column_indices, mel_power)
        buffer = buffer[frame_count * VAD_HOP_SAMPLES :]
        next_frame += frame_count
    return spectrogram


def _draw_spectrogram(axes: Axes, mono_blocks: Iterable[Block], duration: float) -> None:
    mel_power = _compute_spectrogram(mono_blocks, duration)
    level_db = 10 * np.log10(mel_power.T + 10 ** (_POWER_FLOOR_DB / 10))
    max_db = max(level_db.max(), _POWER_FLOOR_DB + _DYNAMIC_RANGE_DB)
    axes.imshow(
        level_db,
        "magma",
        aspect="auto",
        origin="lower",
        extent=(0, duration, -0.5, VAD_BAND_COUNT - 0.5),
        vmin=max_db - _DYNAMIC_RANGE_DB,
        vmax=max_db,
    )
    axes.set_yticks(list(_MEL_BAND_BY_KHZ.values()), map(str, _MEL_BAND_BY_KHZ))
    axes.set_ylabel("frequency (kHz)")


def _draw_attention(axes: Axes, attention: Sequence[AttentionSpan]) -> None:
    for start, end, weights in attention:
        edges = np.linspace(start, end, len(weights) + 1)
        axes.stairs(weights / weights.mean(), edges, fill=True, color="#444")
    axes.axhline(1, color="#bbb", linewidth=0.8)
    axes.set_ylabel("attention\n(1 = uniform)")


def _draw_timeline(axes: Axes, result: Result, colors: dict[str, str]) -> None:
    tracks = result.tracks()
    for row_index, segments in enumerate(tracks.values()):
        intervals = [(segment.start, segment.duration) for segment in segments]
        fill_colors = [colors.get(segment.emotion or "", _NO_EMOTION_COLOR) for segment in segments]
        axes.broken_barh(intervals, (row_index - 0.4, 0.8), color=fill_colors)
        for segment, fill_color in zip(segments, fill_colors, strict=True):
            label = escape_control_characters(segment.emotion or "")
            label_width_seconds = _CHARACTER_WIDTH_FRACTION * len(label) * result.duration
            if segment.duration > label_width_seconds:
                text_color = "white" if fill_color in _DARK_COLORS else "black"
                center = segment.start + segment.duration / 2
                axes.text(center, row_index, label, ha="center", va="center", color=text_color)
    track_names = [
        escape_control_characters(format_track_name(channel, speaker) or "emotion")
        for channel, speaker in tracks
    ]
    axes.set_yticks(range(len(tracks)), track_names)
    axes.set_ylim(max(len(tracks), 1) - 0.5, -0.5)


def _draw_scores(axes: Axes, result: Result, colors: dict[str, str]) -> None:
    starts = [segment.start for segment in result.segments]
    ends = [segment.end for segment in result.segments]
    for label, color in colors.items():
        scores = [segment.scores[label] for segment in result.segments]
        axes.hlines(scores, starts, ends, color, linewidth=2.5)
    axes.set(ylabel="score", ylim=(0, 1.02))


def _draw_ratings(axes: Axes, result: Result) -> None:
    starts = [segment.start for segment in result.segments]
    ends = [segment.end for segment in result.segments]
    for name, color in get_label_colors(list(result.ratings)).items():
        ratings = [segment.ratings[name] for segment in result.segments]
        label = escape_control_characters(name)
        axes.hlines(ratings, starts, ends, color, linewidth=2.5, label=label)
    if result.ratings:
        axes.legend()
