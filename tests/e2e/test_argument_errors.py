"""Every invalid argument of the Python API raises an IntoneError."""

import io

import pytest

import intone
from helpers.audio import EXAMPLE_PATH, RATE

TRAINING_CALLS = [
    "intone.train(path, None)",
    "intone.train(path, 'out', seed='1')",
    "intone.train(path, 'out', settings=['a=1'])",
]


@pytest.mark.parametrize(
    "expression",
    [
        "intone.load(None)",
        "intone.load(threads='2')",
        "intone.load(device=0)",
        "recognizer.predict(None)",
        "recognizer.predict([[0.0], [0.0, 1.0]], rate)",
        "recognizer.predict([0.0], '16000')",
        "recognizer.predict(text_file)",
        "recognizer.predict({'audio': 1})",
        "recognizer.predict(path, segments=[1, 2])",
        "recognizer.predict(path, segments=[('a', 'b')])",
        "recognizer.predict(path, min_confidence='high')",
        "recognizer.predict(path, priors={'joy': 'often'})",
        "recognizer.predict(path, priors=[0.8])",
        "recognizer.predict(path, speaker=3)",
        "recognizer.predict(path, track='1')",
        "recognizer.predict_all(7)",
        "list(recognizer.predict_all([None]))",
        "recognizer.predict_all([], chanel=1)",
        "recognizer.predict_all([], min_confidence=2)",
        "recognizer.enroll()",
        "recognizer.stream(None)",
        "recognizer.stream(rate, channels='2')",
        "recognizer.stream(rate).push('text')",
        "intone.evaluate(None, recognizer)",
        "intone.evaluate(path, recognizer, lables=['joy'])",
        "intone.evaluate(path, recognizer, where='speaker=1')",
        *(pytest.param(call, marks=pytest.mark.slow) for call in TRAINING_CALLS),
    ],
)
def test_api_raises_intone_error_for_invalid_argument(expression, recognizer):
    namespace = {
        "intone": intone,
        "recognizer": recognizer,
        "path": EXAMPLE_PATH,
        "rate": RATE,
        "text_file": io.StringIO("text"),
    }
    with pytest.raises(intone.IntoneError):
        eval(expression, namespace)
