from pathlib import Path

import numpy as np
import pytest

from intone import Comparison
from intone.corpora import Clip
from intone.evaluation import Predictions, evaluate_predictions
from intone.evaluation.bootstrap import compute_paired_differences

MARKUP = "<i>a&b</i>"
ESCAPED_MARKUP = "&lt;i&gt;a&amp;b&lt;/i&gt;"


@pytest.fixture(scope="module")
def predictions():
    labels = [MARKUP, "calm"]
    clips = [
        Clip(f"clip{index}", Path("clip.wav"), "corpus", labels[index % 2], f"speaker{index // 2}")
        for index in range(4)
    ]
    return Predictions(clips, labels, np.eye(2)[[0, 1, 0, 0]])


@pytest.fixture(scope="module")
def evaluation(predictions):
    return evaluate_predictions(predictions, f"protocol {MARKUP}")


@pytest.fixture(scope="module")
def comparison(evaluation, predictions):
    differences = {MARKUP: compute_paired_differences(predictions, predictions)}
    return Comparison({"first": evaluation, MARKUP: evaluation}, differences)


def test_evaluation_repr_has_overall_scores_and_protocol(evaluation):
    assert repr(evaluation) == (
        f"Evaluation(ua=0.750, wa=0.750, macro_f1=0.733, clips=4, protocol='protocol {MARKUP}')"
    )


def test_evaluation_html_escapes_labels_and_protocol(evaluation):
    html = evaluation._repr_html_()
    assert "<td>UA</td><td>0.750 (0.500 to 1.000)</td>" in html
    assert f"<caption>protocol {ESCAPED_MARKUP}" in html
    assert f"<td>{ESCAPED_MARKUP} recall</td>" in html
    assert "fewer than 5" in html
    assert "<i>" not in html


def test_evaluation_views_show_ccc_for_rating_model():
    clips = [
        Clip("clip", Path("clip.wav"), "corpus", columns={MARKUP: str(value)}) for value in range(4)
    ]
    predictions = Predictions(clips, [], np.zeros((4, 0)), {MARKUP: np.arange(4.0)})
    evaluation = evaluate_predictions(predictions, "protocol")
    assert repr(evaluation) == f"Evaluation({MARKUP} ccc=1.000, clips=4, protocol='protocol')"
    assert f"<td>{ESCAPED_MARKUP} CCC</td><td>1.000 " in evaluation._repr_html_()


def test_comparison_repr_has_ua_of_each_model(comparison):
    assert repr(comparison) == f"Comparison(ua={{'first': 0.750, '{MARKUP}': 0.750}})"


def test_comparison_html_escapes_model_names(comparison):
    html = comparison._repr_html_()
    assert f"<td>{ESCAPED_MARKUP}</td>" in html
    assert "<td>+0.000 (+0.000 to +0.000)</td>" in html
    assert "<i>" not in html
