import pytest

from intone import Evaluation
from intone.reports import charts
from intone.reports.figures import wrap_name

LONG_NAME = "nediyanchath:" + ":".join(f"encoder.setting_{index}=false" for index in range(6))


@pytest.mark.parametrize("name", [LONG_NAME, "x" * 100, "hf://owner/a-long-name", "gmm", ""])
def test_wrap_name_keeps_every_character_within_the_line_length(name):
    lines = wrap_name(name, 20).split("\n")
    assert "".join(lines) == name
    assert max(map(len, lines)) <= 20


@pytest.mark.slow
@pytest.mark.parametrize("plot", [charts.plot_ua_intervals, charts.plot_class_recalls])
def test_long_system_names_neither_shrink_the_axes_nor_overlap(plot, monkeypatch):
    def lay_out_figure(figure):
        figure.draw_without_rendering()
        return figure.axes[0]

    monkeypatch.setattr(charts, "Chart", lay_out_figure)
    per_class = {label: {"recall": 0.5} for label in ("anger", "joy")}
    evaluation = Evaluation("", 1, 1, ua=0.5, intervals={"ua": [0.4, 0.6]}, per_class=per_class)
    short_axes = plot({"a": evaluation, "b": evaluation})
    long_axes = plot({LONG_NAME: evaluation, f"{LONG_NAME}2": evaluation})
    assert long_axes.bbox.width > 0.9 * short_axes.bbox.width
    first_box, second_box = (label.get_window_extent() for label in long_axes.get_yticklabels())
    assert not first_box.overlaps(second_box)
