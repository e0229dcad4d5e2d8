"""Tables of the bundled models' accuracy, in docs/models.md and docs/benchmarks.md."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.common.results import load_model_results, load_results
from benchmarks.tables.formatting import (
    TEST_SET_TITLES,
    Rows,
    format_integer_percent,
    format_ua_with_interval,
)
from intone.labels import EMOTIONS
from intone.reports.tables import format_percent

DURATION_BINS = ("under 0.7 s", "0.7 to 1.5 s", "1.5 to 2.5 s", "over 2.5 s")


def iter_test_set_scores() -> Iterator[tuple[str, str, dict]]:
    """Yield (model, test set title, scores) for each test set that a model was scored on."""
    for model, results in load_model_results("bundled").items():
        for corpus, title in TEST_SET_TITLES.items():
            if corpus in results["corpora"]:
                yield model, title, results["corpora"][corpus]


def build_conversation_rows() -> Rows:
    labels = ("neutral", "anger", "sadness")
    yield ["model", *labels]
    for model, results in load_model_results("bundled").items():
        fractions = results["conversations"]["spokenwoz"]
        yield [model, *(format_percent(fractions[label]) for label in labels)]


def build_acted_emotion_rows() -> Rows:
    yield ["model", "test set", "clips", "UA", "UA, uniform priors", "no speech detected", "ECE"]
    for model, title, scores in iter_test_set_scores():
        yield [
            model,
            title,
            str(scores["clips"]),
            format_ua_with_interval(scores),
            format_percent(scores["ua_with_even_priors"]),
            format_percent(scores["no_speech"]),
            f"{scores['calibration_error']:.2f}",
        ]


def build_recall_rows() -> Rows:
    labels = [label for label in EMOTIONS if label != "surprise"]
    yield ["model", "test set", *labels]
    for model, title, scores in iter_test_set_scores():
        recalls = [scores["recall"].get(label) for label in labels]
        yield [model, title, *map(format_integer_percent, recalls)]


def build_condition_rows() -> Rows:
    yield ["model", "test set", "speaker profile", "telephone", "noise, 10 dB SNR"]
    for model, title, scores in iter_test_set_scores():
        if "enrolment" not in scores:
            continue
        ua_without_profile, ua_with_profile = scores["enrolment"]
        differences = [
            ua_with_profile - ua_without_profile,
            scores["telephone"] - scores["clean_sample"],
            scores["noise"] - scores["clean_sample"],
        ]
        yield [model, title, *(f"{100 * difference:+.1f}" for difference in differences)]


def build_demographic_rows() -> Rows:
    groups_by_model = {
        model: results["corpora"]["crema-d"]["groups"]
        for model, results in load_model_results("bundled").items()
    }
    yield ["group", "clips", *(f"UA, {model}" for model in groups_by_model)]
    for group, scores in sorted(groups_by_model["default"].items()):
        cells = [format_percent(groups[group]["ua"]) for groups in groups_by_model.values()]
        yield [group, str(scores["clips"]), *cells]


def build_duration_rows() -> Rows:
    corpora = load_model_results("bundled")["commercial"]["corpora"]
    unseen_bins = [corpora[name]["lengths"] for name in ("ravdess", "nemo", "emospeech")]
    yield ["speech duration", "clips", "mean confidence", "accuracy"]
    for duration in DURATION_BINS:
        bins = [corpus_bins[duration] for corpus_bins in unseen_bins if duration in corpus_bins]
        clip_count = sum(scores["clips"] for scores in bins)
        confidence = sum(scores["confidence"] * scores["clips"] for scores in bins) / clip_count
        accuracy = sum(scores["wa"] * scores["clips"] for scores in bins) / clip_count
        yield [duration, str(clip_count), *map(format_integer_percent, (confidence, accuracy))]


def build_coverage_rows() -> Rows:
    corpora = load_model_results("bundled")["commercial"]["corpora"]
    yield [
        "threshold",
        "coverage, RAVDESS",
        "accuracy, RAVDESS",
        "coverage, nEMO",
        "accuracy, nEMO",
    ]
    for threshold, ravdess_fractions in corpora["ravdess"]["coverage"].items():
        fractions = [*ravdess_fractions, *corpora["nemo"]["coverage"][threshold]]
        yield [threshold, *map(format_integer_percent, fractions)]


def build_false_alarm_rows() -> Rows:
    yield ["model", "options", "anger per hour", "any emotion per hour", "anger recall"]
    for model, results in load_model_results("bundled").items():
        for options, rates in results["alarms_an_hour"].items():
            recall = results["corpora"]["crema-d"]["anger_caught"][options]
            yield [
                model,
                options,
                f"{rates['anger']:.0f}",
                f"{rates['any']:.0f}",
                format_integer_percent(recall),
            ]


def build_provisional_event_rows() -> Rows:
    yield ["model", "events", "change the label", "match the final label"]
    for model, results in load_model_results("bundled").items():
        totals: Counter[str] = Counter()
        for counts in results["provisional"].values():
            totals.update(counts)
        event_count = totals["events"]
        yield [
            model,
            str(event_count),
            format_percent(totals["changes"] / event_count),
            format_percent(totals["as_final"] / event_count),
        ]


def build_arousal_rows() -> Rows:
    ravdess = load_model_results("bundled")["commercial"]["corpora"]["ravdess"]
    yield ["emotion", "arousal, normal", "arousal, strong", "AUC", "valence"]
    for label, arousal in ravdess["arousal"].items():
        _, valence = ravdess["ratings"][label]
        yield [
            label,
            f"{arousal['normal']:+.2f}",
            f"{arousal['strong']:+.2f}",
            format_integer_percent(arousal["auc"]),
            f"{valence:+.2f}",
        ]


def build_quantization_rows() -> Rows:
    yield ["model", "label agreement"]
    for model, agreement in load_results("quantisation").items():
        yield [model, format_percent(agreement)]


def build_few_shot_rows() -> Rows:
    results = load_results("few-labels")
    shot_counts = [key for key in results["commercial"]["nemo"] if key.isdecimal()]
    shot_headers = [f"{count} per class" for count in shot_counts]
    yield ["model", "corpus", "unadapted", "uniform priors", *shot_headers]
    for model in ("commercial", "fast"):
        for corpus, scores in results[model].items():
            values = [scores[key] for key in ("as shipped", "even priors", *shot_counts)]
            yield [model, TEST_SET_TITLES[corpus], *map(format_percent, values)]


def build_active_learning_rows() -> Rows:
    results = load_results("few-labels")["choices"]
    yield ["corpus", *(key.replace("chosen", "active") for key in results["nemo"])]
    for corpus, scores in results.items():
        yield [TEST_SET_TITLES[corpus], *map(format_percent, scores.values())]


ROW_BUILDERS = {
    "conversations": build_conversation_rows,
    "acted_emotion": build_acted_emotion_rows,
    "recall": build_recall_rows,
    "conditions": build_condition_rows,
    "demographics": build_demographic_rows,
    "durations": build_duration_rows,
    "coverage": build_coverage_rows,
    "false_alarms": build_false_alarm_rows,
    "provisional_events": build_provisional_event_rows,
    "arousal": build_arousal_rows,
    "quantization": build_quantization_rows,
    "few_shot": build_few_shot_rows,
    "active_learning": build_active_learning_rows,
}
