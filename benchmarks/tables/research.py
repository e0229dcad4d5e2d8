"""Tables of replications and ablations, in docs/research.md."""

import csv
from statistics import mean
from typing import NamedTuple

from benchmarks.common.results import RESULTS_DIRECTORY, load_results
from benchmarks.tables.formatting import CORPUS_TITLES, Rows, format_integer_percent
from intone.reports.tables import format_percent


class Claim(NamedTuple):
    """A published claim that `favored_system` scores higher than `other_system`."""

    text: str
    study: str
    favored_system: str
    other_system: str
    metric: str = "wa"


RANDOM_SPLIT_STUDY = "aromi-random"
SPEAKER_SPLIT_STUDY = "aromi-quarter-speakers"
MULTI_HEAD_CLAIM = "32 heads beat statistics pooling"
NETWORK_CLAIM = "networks beat i-vectors"
CLAIMS = (
    Claim(MULTI_HEAD_CLAIM, RANDOM_SPLIT_STUDY, "multi-head 32", "statistics"),
    Claim(MULTI_HEAD_CLAIM, SPEAKER_SPLIT_STUDY, "multi-head 32", "statistics"),
    Claim(MULTI_HEAD_CLAIM, "poolings-inside", "multi-head 32", "statistics"),
    Claim(MULTI_HEAD_CLAIM, "poolings-across", "multi-head 32", "statistics"),
    Claim(NETWORK_CLAIM, RANDOM_SPLIT_STUDY, "statistics", "ivector-plda"),
    Claim(NETWORK_CLAIM, SPEAKER_SPLIT_STUDY, "statistics", "ivector-plda"),
    Claim("a language task lowers accuracy", RANDOM_SPLIT_STUDY, "statistics", "language 0.9"),
    Claim("position embedding helps", "nediyanchath", "with position", "attention", "ua"),
    Claim(
        "a gender task helps further",
        "nediyanchath",
        "with position and gender",
        "with position",
        "ua",
    ),
)
STUDY_TITLES = {
    RANDOM_SPLIT_STUDY: "VGG, full width, random split",
    SPEAKER_SPLIT_STUDY: "VGG, quarter width, speaker-independent",
    "poolings-inside": "frozen Whisper small, within-corpus",
    "poolings-across": "frozen Whisper small, cross-corpus",
    "nediyanchath": "transformer, full width",
}
AROMI_PUBLISHED_WA = {
    "statistics": "89.98",
    "multi-head 32": "91.09",
    "self-attention": "89.32",
    "double-multi-head 32": "89.87",
    "language 0.9": "89.50",
    "gmm": "80.09†",
    "ivector-cosine": "84.03†",
    "ivector-plda": "87.52†",
}
NEDIYANCHATH_PUBLISHED_WA_AND_UA = {
    "attention": ("74.1", "64.2"),
    "with position": ("74.7", "66.2"),
    "with position and gender": ("76.4", "70.1"),
}
PROPOSAL_NETWORKS = {"proposals-vgg": "VGG", "proposals-transformer": "transformer"}
# The keys of the next two mappings are the names stored in results/.
METHOD_TITLES = {
    "ridge, actors alone": "ridge, acted speech only",
    "ridge, with ordinary speech as recorded": "ridge + unlabeled speech",
    "ridge, both through the same channels": "ridge + unlabeled speech, shared augmentation",
    "the same, with a teacher's soft labels": "+ soft labels from a teacher",
    "the same, with actors' offsets added to ordinary clips": "+ acted offsets on unlabeled clips",
    "a network with one hidden layer": "MLP, one hidden layer",
    "the same, with an adversary for the source": "+ domain-adversarial loss",
    "discriminant, actors alone": "discriminant, acted speech only",
    "discriminant, with ordinary speech": "discriminant + unlabeled speech",
    "the same, with the other conversation set": "+ the other conversation set",
}
HEAD_ABLATION_TITLES = {
    "plain": "baseline",
    "even corpora, stiffer probe": "corpus balancing, higher ridge penalty",
    "with no probe": "+ probe removed",
    "with speaker as a second task": "+ auxiliary speaker task",
    "with listeners' votes": "+ soft labels",
    "with other voices": "+ speed, pitch and formant augmentation",
    "with noise, rooms and lines": "+ noise, reverberation and channel augmentation",
    "with prosody": "+ prosody features",
}
HEAD_ABLATION_CORPORA = ("crema-d", "emodb", "mesd", "jl-corpus", "nemo")


def read_study_rows(study: str, table_name: str = "results") -> list[dict[str, str]]:
    """Read results/`study`/`table_name`.csv, which `intone compare` wrote."""
    with (RESULTS_DIRECTORY / study / f"{table_name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_system_rows(study: str) -> dict[str, dict[str, str]]:
    """Return each system's row of results.csv. The study's baseline is first."""
    return {row["system"]: row for row in read_study_rows(study)}


def count_seeds(study: str) -> int:
    return len({run["seed"] for run in read_study_rows(study, "runs")})


def format_percent_cell(cell: str, sign: str = "") -> str:
    """Format a CSV cell in percent. `sign` is the format specification's sign option."""
    return f"{100 * float(cell):{sign}.1f}" if cell else ""


def format_interval_cell(row: dict[str, str], column: str, sign: str = "") -> str:
    """Format `row[column]` and its confidence interval in percent, if it has a value."""
    if not row[column]:
        return ""
    estimate = format_percent_cell(row[column], sign)
    low = format_percent_cell(row[f"{column}_low"], sign)
    high = format_percent_cell(row[f"{column}_high"], sign)
    return f"{estimate} ({low} to {high})"


def format_scores_with_mean(scores: list[float]) -> list[str]:
    return [format_percent(score) for score in (*scores, mean(scores))]


def compute_claim_difference(claim: Claim) -> tuple[float, float, float]:
    """Return the favored system's score minus the other's, as (estimate, low, high).

    Raises:
        ValueError: If neither system is the study's baseline.
    """
    rows = read_system_rows(claim.study)
    baseline = next(iter(rows))
    columns = [f"{claim.metric}_gain{suffix}" for suffix in ("", "_low", "_high")]
    if baseline == claim.other_system:
        estimate, low, high = (float(rows[claim.favored_system][column]) for column in columns)
        return estimate, low, high
    if baseline == claim.favored_system:
        estimate, low, high = (float(rows[claim.other_system][column]) for column in columns)
        return -estimate, -high, -low
    raise ValueError(f"claim {claim.text!r} does not involve the baseline {baseline!r}")


def get_verdict(low: float, high: float, seed_count: int) -> str:
    """Classify a confidence interval. With one seed it omits seed variance and decides nothing."""
    if seed_count == 1 or low <= 0 <= high:
        return "inconclusive"
    return "confirmed" if low > 0 else "refuted"


def build_verdict_rows() -> Rows:
    yield ["claim", "network and protocol", "seeds", "difference", "verdict"]
    for claim in CLAIMS:
        estimate, low, high = compute_claim_difference(claim)
        seed_count = count_seeds(claim.study)
        yield [
            claim.text,
            STUDY_TITLES[claim.study],
            str(seed_count),
            f"{100 * estimate:+.1f} {claim.metric.upper()} ({100 * low:+.1f} to {100 * high:+.1f})",
            get_verdict(low, high, seed_count),
        ]


def build_aromi_random_rows() -> Rows:
    rows = read_system_rows(RANDOM_SPLIT_STUDY)
    yield ["system", "published WA", "WA", "difference from statistics", "language WA"]
    for system, published_wa in AROMI_PUBLISHED_WA.items():
        row = rows[system]
        yield [
            system,
            published_wa,
            format_interval_cell(row, "wa"),
            format_interval_cell(row, "wa_gain", "+"),
            format_percent_cell(row["second_task_wa"]),
        ]


def build_aromi_speaker_rows() -> Rows:
    yield ["system", "WA", "UA", "WA difference from statistics"]
    for system, row in read_system_rows(SPEAKER_SPLIT_STUDY).items():
        yield [
            system,
            format_interval_cell(row, "wa"),
            format_interval_cell(row, "ua"),
            format_interval_cell(row, "wa_gain", "+"),
        ]


def build_pooling_rows() -> Rows:
    cross_corpus_rows = read_system_rows("poolings-across")
    runs = read_study_rows("poolings-across", "runs")
    yield [
        "pooling",
        "within-corpus UA",
        "difference",
        "cross-corpus UA",
        "difference",
        "mean over corpora",
    ]
    for system, within_corpus_row in read_system_rows("poolings-inside").items():
        cells = [system]
        for row in (within_corpus_row, cross_corpus_rows[system]):
            cells.append(format_percent_cell(row["ua"]))
            cells.append(format_interval_cell(row, "ua_gain", "+"))
        mean_ua = mean(float(run["ua"]) for run in runs if run["system"] == system)
        yield [*cells, format_percent(mean_ua)]


def build_nediyanchath_rows() -> Rows:
    rows = read_system_rows("nediyanchath")
    yield ["system", "published WA", "published UA", "WA", "UA", "gender WA"]
    for system, published_scores in NEDIYANCHATH_PUBLISHED_WA_AND_UA.items():
        row = rows[system]
        yield [
            system,
            *published_scores,
            format_interval_cell(row, "wa"),
            format_interval_cell(row, "ua"),
            format_percent_cell(row["second_task_wa"]),
        ]


def build_proposal_rows() -> Rows:
    yield ["network", "system", "UA", "difference from baseline", "verdict"]
    for study, network in PROPOSAL_NETWORKS.items():
        seed_count = count_seeds(study)
        for system, row in read_system_rows(study).items():
            verdict = ""
            if row["ua_gain"]:
                low, high = float(row["ua_gain_low"]), float(row["ua_gain_high"])
                verdict = get_verdict(low, high, seed_count)
            yield [
                network,
                system,
                format_interval_cell(row, "ua"),
                format_interval_cell(row, "ua_gain", "+"),
                verdict,
            ]


def build_method_rows() -> Rows:
    results = load_results("methods")
    corpora = next(iter(results.values()))["ua"]
    yield ["method", "neutral before bias", *(CORPUS_TITLES[name] for name in corpora), "mean UA"]
    for method, scores in results.items():
        yield [
            METHOD_TITLES[method],
            format_integer_percent(scores["neutral_unaided"]),
            *format_scores_with_mean(list(scores["ua"].values())),
        ]


def build_head_ablation_rows() -> Rows:
    runs = read_study_rows("unseen", "runs")
    yield ["system", *(CORPUS_TITLES[name] for name in HEAD_ABLATION_CORPORA), "mean"]
    for system, title in HEAD_ABLATION_TITLES.items():
        ua_by_corpus = {run["split"]: float(run["ua"]) for run in runs if run["system"] == system}
        scores = [ua_by_corpus[name] for name in HEAD_ABLATION_CORPORA]
        yield [title, *format_scores_with_mean(scores)]


def build_encoder_block_rows() -> Rows:
    results = load_results("blocks")
    corpora = next(iter(results.values()))
    yield ["blocks", *(CORPUS_TITLES[name] for name in corpora), "mean"]
    for blocks, ua_by_corpus in results.items():
        yield [blocks, *format_scores_with_mean(list(ua_by_corpus.values()))]


ROW_BUILDERS = {
    "verdicts": build_verdict_rows,
    "aromi_random": build_aromi_random_rows,
    "aromi_speakers": build_aromi_speaker_rows,
    "poolings": build_pooling_rows,
    "nediyanchath": build_nediyanchath_rows,
    "proposals": build_proposal_rows,
    "methods": build_method_rows,
    "head_ablation": build_head_ablation_rows,
    "encoder_blocks": build_encoder_block_rows,
}
