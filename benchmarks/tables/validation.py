"""Tables of the validation benchmark, in README.md, docs/models.md and docs/benchmarks.md."""

from statistics import mean

from benchmarks.common.results import load_model_results
from benchmarks.tables.formatting import CORPUS_TITLES, Rows, format_integer_percent
from intone.labels import EMOTIONS
from intone.reports.tables import format_percent

ACTED_TITLES = CORPUS_TITLES | {"indowave": "IndoWave"}
CONVERSATION_TITLES = {
    "ami": "AMI",
    "harper-valley": "Harper Valley",
    "support-call": "support call",
}


def compute_mean_ua(corpora: dict[str, dict]) -> float | None:
    """Return the mean UA of the acted corpora, or None unless all were scored."""
    if not ACTED_TITLES.keys() <= corpora.keys():
        return None
    return mean(corpora[name]["ua"] for name in ACTED_TITLES)


def compute_mean_recall(corpora: dict[str, dict], label: str) -> float | None:
    """Return the mean recall of `label` over the acted corpora and ESD, where it occurs."""
    recalls = [
        scores["recall"][label]
        for name, scores in corpora.items()
        if name != "meld" and label in scores["recall"]
    ]
    return mean(recalls) if recalls else None


def build_summary_rows() -> Rows:
    yield [
        "model",
        "UA, 8 acted corpora",
        "UA, ESD",
        "sadness recall",
        "anger recall",
        "conversation labeled neutral",
        "worst speaker's false alarms",
        "worst speaker's false anger",
        "false anger, MELD",
    ]
    for model, results in load_model_results("validation").items():
        corpora = results["corpora"]
        false_alarms = results["false_alarms"]
        speakers = [speaker for rates in false_alarms.values() for speaker in rates["speakers"]]
        fractions = [
            compute_mean_ua(corpora),
            corpora["esd"]["ua"],
            compute_mean_recall(corpora, "sadness"),
            compute_mean_recall(corpora, "anger"),
            mean(false_alarms[name]["neutral"] for name in CONVERSATION_TITLES),
            1 - min(speaker["neutral"] for speaker in speakers),
            max(speaker["anger"] for speaker in speakers),
            corpora["meld"]["neutral_as_anger"],
        ]
        yield [model, *map(format_integer_percent, fractions)]


def build_ua_rows() -> Rows:
    results = load_model_results("validation")
    yield ["corpus", *results]
    for name, title in (ACTED_TITLES | {"esd": "ESD", "meld": "MELD"}).items():
        scores = [model_results["corpora"].get(name) for model_results in results.values()]
        yield [title, *(format_percent(score["ua"]) if score else "" for score in scores)]


def build_recall_rows() -> Rows:
    yield ["model", *EMOTIONS]
    for model, results in load_model_results("validation").items():
        recalls = [compute_mean_recall(results["corpora"], label) for label in EMOTIONS]
        yield [model, *map(format_integer_percent, recalls)]


def build_false_alarm_rows() -> Rows:
    yield [
        "model",
        "speech",
        "neutral",
        "anger",
        "sadness",
        "neutral, worst speaker",
        "anger, worst speaker",
    ]
    for model, results in load_model_results("validation").items():
        for name, title in (CONVERSATION_TITLES | {"common-voice": "Common Voice"}).items():
            rates = results["false_alarms"][name]
            fractions = [
                *(rates[label] for label in ("neutral", "anger", "sadness")),
                min(speaker["neutral"] for speaker in rates["speakers"]),
                max(speaker["anger"] for speaker in rates["speakers"]),
            ]
            yield [model, title, *map(format_integer_percent, fractions)]
        meld = results["corpora"]["meld"]
        fractions = [meld["recall"]["neutral"], meld["neutral_as_anger"], None, None, None]
        yield [model, "MELD's neutral clips", *map(format_integer_percent, fractions)]


def build_sustained_anger_rows() -> Rows:
    yield [
        "model",
        "duration",
        "recordings, baseline off",
        "recordings, on",
        "speech time, off",
        "speech time, on",
    ]
    results = load_model_results("validation")
    for model in ("default", "commercial"):
        for seconds, rates in results[model]["sustained_anger"].items():
            fractions = [
                rates[setting][unit]
                for unit in ("recordings", "time")
                for setting in ("without_baseline", "with_baseline")
            ]
            yield [model, f"{seconds} s", *map(format_integer_percent, fractions)]


ROW_BUILDERS = {
    "validation_summary": build_summary_rows,
    "validation_ua": build_ua_rows,
    "validation_recall": build_recall_rows,
    "validation_false_alarms": build_false_alarm_rows,
    "sustained_anger": build_sustained_anger_rows,
}
