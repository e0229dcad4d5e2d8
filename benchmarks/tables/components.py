"""Tables for training, VAD, segmentation and diarization, in docs/benchmarks.md."""

from benchmarks.common.results import load_results
from benchmarks.tables.formatting import TEST_SET_TITLES, Rows, format_ua_with_interval
from intone.reports.tables import format_percent

PUBLISHED_UA = {
    "emodb-speakers": "93.4, audEERING's wav2vec2 + SVM",
    "emodb-emobox": "92.6, WavLM large",
    "ravdess-emobox": "75.3, Whisper large v3",
    "crema-d-speakers": "",
    "crema-d-emobox": "76.8, Whisper large v3",
}
# The fold files that have no speaker in both training and test, with their corpus titles.
SPEAKER_INDEPENDENT_FOLDS = {
    "emodb-speakers": "EmoDB",
    "ravdess-emobox": "RAVDESS",
    "crema-d-speakers": "CREMA-D",
}
VAD_SET_TITLES = TEST_SET_TITLES | {
    "mesd": "MESD, held-out fifth of the words",
    "whispered": "RAVDESS, synthetically whispered",
    "noise": "non-speech: ESC-10 fold 4",
    "generated": "non-speech: synthetic tones, hum, noise, music and birds",
    "music": "non-speech: held-out music, in seconds",
}
DIARIZATION_SET_TITLES = {
    "spokenwoz": "SpokenWOZ, downmixed",
    "crema-d": "CREMA-D fold 1, 2 speakers",
    "ravdess": "RAVDESS, 2 speakers",
    "nemo": "nEMO, 2 speakers",
    "four": "CREMA-D fold 1, 4 speakers",
    "ami": "AMI, 30 s excerpts",
}
SPEAKER_COUNT_MODES = {"given": "known", "found": "estimated"}
REVIEW_METRIC_TITLES = {
    "in_top": "angry calls ranked in the top 10, of 10",
    "both_ends_within_3_s": "episodes with both boundaries within 3 s, of 10",
}


def build_headline_rows() -> Rows:
    results = load_results("own-corpus")
    yield ["", *SPEAKER_INDEPENDENT_FOLDS.values()]
    yield ["UA, %", *(format_percent(results[name]["ua"]) for name in SPEAKER_INDEPENDENT_FOLDS)]


def build_training_accuracy_rows() -> Rows:
    results = load_results("own-corpus")
    baseline_results = load_results("egemaps")
    yield ["folds", "speaker-independent", "Intone", "eGeMAPS + SVM", "published"]
    for name, published in PUBLISHED_UA.items():
        yield [
            name,
            "yes" if name in SPEAKER_INDEPENDENT_FOLDS else "no",
            format_ua_with_interval(results[name]),
            format_percent(baseline_results[name]["ua"]),
            published,
        ]


def build_training_cost_rows() -> Rows:
    rating = load_results("own-corpus")["intensity"]["ratings"]["intensity"]
    low, high = rating["interval"]
    timing = load_results("training-time")
    pass_count = timing["seconds"] / timing["encoder_pass_seconds"]
    yield ["metric", "value"]
    yield ["CCC, CREMA-D intensity", f"{rating['ccc']:.2f} ({low:.2f} to {high:.2f})"]
    yield [
        "training time, EmoDB",
        f"{timing['seconds']:.0f} s, or {pass_count:.1f} fp32 encoder passes",
    ]
    yield ["peak memory, EmoDB", f"{timing['peak_mb']:.0f} MB"]
    for clip_count, peak_mb in load_results("training-memory").items():
        yield [f"peak memory, {clip_count} synthetic clips", f"{peak_mb:.0f} MB"]


def build_vad_rows() -> Rows:
    yield ["test set", "count", "Intone", "Silero VAD"]
    for name, counts in load_results("detector").items():
        total = counts.get("clips") or counts["seconds"]
        yield [
            VAD_SET_TITLES[name],
            f"{total:.0f}",
            format_percent(counts["intone"] / total),
            format_percent(counts["silero"] / total),
        ]


def build_segmentation_rows() -> Rows:
    results = load_results("timelines")
    yield ["input", "correctly segmented", "UA"]
    yield ["separate clips", "", format_percent(results["ua_one_by_one"])]
    for snr_db, scores in results["with_gaps"].items():
        yield [
            f"concatenated, {snr_db} dB SNR",
            format_percent(scores["own_segment"]),
            format_percent(scores["ua"]),
        ]


def build_change_point_rows() -> Rows:
    results = load_results("timelines")["gapless"]
    yield ["pairs", "correct"]
    yield ["two emotions: change detected within 1 s", format_percent(results["changes_found"])]
    yield ["one emotion: all segments have one label", format_percent(results["one_label_kept"])]


def build_diarization_rows() -> Rows:
    yield [
        "test set",
        "recordings",
        "speaker count",
        "speaker accuracy",
        "missed speech",
        "count accuracy",
        "DER",
    ]
    for name, scores_by_mode in load_results("conversations")["speakers"].items():
        for mode, scores in scores_by_mode.items():
            error_rate = scores["confusion"] + scores["missed detection"] + scores["false alarm"]
            speaker_accuracy = scores["correct"] / (scores["correct"] + scores["confusion"])
            yield [
                DIARIZATION_SET_TITLES[name],
                str(scores["recordings"]),
                SPEAKER_COUNT_MODES[mode],
                format_percent(speaker_accuracy),
                format_percent(scores["missed detection"]),
                format_percent(scores["counted"]) if mode == "found" else "",
                format_percent(error_rate),
            ]


def build_episode_rows() -> Rows:
    results = load_results("conversations")
    single_cluster_rates = results["stays_one"]
    yield ["metric", *(TEST_SET_TITLES[corpus] for corpus in single_cluster_rates)]
    yield [
        "speaker stays in one cluster after turning angry, %",
        *map(format_percent, single_cluster_rates.values()),
    ]
    review_scores = [results["review"].get(corpus, {}) for corpus in single_cluster_rates]
    for key, title in REVIEW_METRIC_TITLES.items():
        yield [title, *(str(scores.get(key, "")) for scores in review_scores)]


ROW_BUILDERS = {
    "headline": build_headline_rows,
    "training_accuracy": build_training_accuracy_rows,
    "training_cost": build_training_cost_rows,
    "vad": build_vad_rows,
    "segmentation": build_segmentation_rows,
    "change_points": build_change_point_rows,
    "diarization": build_diarization_rows,
    "episodes": build_episode_rows,
}
