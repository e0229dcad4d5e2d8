"""Compare a converted wav2vec2 classifier with transformers: labels and CPU time.

The checkpoint is facebook/wav2vec2-base-960h with a head in the layout of SUPERB's emotion models,
fitted on CREMA-D's training speakers. It and its conversion are kept in the cache.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
import transformers

import intone
from benchmarks.common.clips import load_test_clips
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.results import update_results
from benchmarks.common.sampling import sample_items
from benchmarks.common.timing import describe_cpu
from intone.audio import SAMPLE_RATE, Samples
from intone.corpora import Clip
from intone.corpora.decoding import read_clip
from intone.models.scorers import open_scorer
from intone.nn.conversion.agreement import Agreement
from intone.nn.conversion.classifier import Classifier, load_classifier
from intone.utils.filesystem import get_cache_directory
from intone.utils.progress import show_progress

BACKBONE = "facebook/wav2vec2-base-960h"
NAMES_BY_LABEL = {"neutral": "neu", "joy": "hap", "anger": "ang", "sadness": "sad"}
TRAINING_CLIP_COUNT = 200
TEST_CLIP_COUNT = 300
TIMED_CLIP_COUNT = 20
HEAD_STEPS = 200


def sample_clips(clips: Sequence[Clip], count: int) -> list[Clip]:
    """Return a seeded sample of the clips whose label the checkpoint has."""
    candidates = [clip for clip in clips if clip.label in NAMES_BY_LABEL]
    return sample_items(candidates, count, np.random.default_rng(0))


def build_checkpoint(data: DataDirectory, directory: Path) -> None:
    """Fit layer weights, a projector and a classifier on the frozen backbone, and save them."""
    torch.manual_seed(0)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(BACKBONE)
    model = transformers.AutoModelForAudioClassification.from_pretrained(
        BACKBONE, id2label=dict(enumerate(NAMES_BY_LABEL.values())), use_weighted_layer_sum=True
    ).eval()
    corpus_clips = data.load_corpora("crema-d").clips
    clips = sample_clips(
        [clip for clip in corpus_clips if not data.is_test_clip(clip)], TRAINING_CLIP_COUNT
    )
    rows = []
    with torch.no_grad():
        for clip in clips:
            inputs = extractor(read_clip(clip), sampling_rate=SAMPLE_RATE, return_tensors="pt")
            layers = model.wav2vec2(**inputs, output_hidden_states=True).hidden_states
            rows.append(torch.cat(layers).mean(dim=1))
    layer_means = torch.stack(rows)
    targets = torch.tensor([list(NAMES_BY_LABEL).index(str(clip.label)) for clip in clips])
    parameters = [
        model.layer_weights,
        *model.projector.parameters(),
        *model.classifier.parameters(),
    ]
    torch.nn.init.zeros_(model.layer_weights)
    optimizer = torch.optim.AdamW(parameters, lr=1e-3)
    for _ in range(HEAD_STEPS):
        logits = model.classifier(model.projector(model.layer_weights.softmax(0) @ layer_means))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, targets, label_smoothing=0.1).backward()
        optimizer.step()
    extractor.save_pretrained(directory)
    model.save_pretrained(directory)


def measure_agreement(
    classifier: Classifier, recognizer: intone.Recognizer, clips: Sequence[Clip]
) -> dict:
    """Compare with transformers on whole clips, and with the speech that `predict` detects."""
    scorer = open_scorer(recognizer.directory, recognizer.config)
    waveforms = [read_clip(clip) for clip in clips]
    expected = np.stack(
        [classifier.compute_outputs(clip) for clip in show_progress(waveforms, "transformers")]
    )
    logits = np.concatenate([scorer(clip)["logits"] for clip in show_progress(waveforms, "Intone")])
    labels = np.array(recognizer.labels)
    predictions = {
        "transformers": labels[expected.argmax(axis=1)],
        "converted": labels[logits.argmax(axis=1)],
        "predict": np.array(
            [recognizer.predict(samples, SAMPLE_RATE).emotion for samples in waveforms]
        ),
    }
    true_labels = np.array([clip.label for clip in clips])
    return {
        "whole_clips": asdict(Agreement.measure(logits, expected, is_regression=False)),
        "predict_same_label": float(np.mean(predictions["predict"] == predictions["transformers"])),
        "accuracy": {name: float(np.mean(row == true_labels)) for name, row in predictions.items()},
    }


def measure_speed(
    classifier: Classifier, recognizer: intone.Recognizer, clips: Sequence[Clip]
) -> dict:
    """Return each system's CPU seconds per second of audio. They take turns on each clip."""
    systems: dict[str, Callable[[Samples], object]] = {
        "transformers": classifier.compute_outputs,
        "converted": open_scorer(recognizer.directory, recognizer.config),
        "predict": lambda samples: recognizer.predict(samples, SAMPLE_RATE),
    }
    waveforms = [read_clip(clip) for clip in clips]
    for score in systems.values():
        score(waveforms[0])
    cpu_seconds = dict.fromkeys(systems, 0.0)
    for samples in waveforms:
        for name, score in systems.items():
            start_seconds = time.process_time()
            score(samples)
            cpu_seconds[name] += time.process_time() - start_seconds
    audio_seconds = sum(map(len, waveforms)) / SAMPLE_RATE
    return {
        "clips": len(clips),
        "cpu_seconds_per_second": {
            name: total / audio_seconds for name, total in cpu_seconds.items()
        },
        "machine": describe_cpu(),
    }


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--timing-only", action="store_true", help="Skip the label comparison.")
    arguments = parser.parse_args()
    enable_console_output()
    torch.set_num_threads(1)
    checkpoint_directory = get_cache_directory() / "converted" / "checkpoint"
    model_directory = checkpoint_directory.with_name("model")
    if not (checkpoint_directory / "model.safetensors").exists():
        build_checkpoint(arguments.data, checkpoint_directory)
    if not (model_directory / "model.json").exists():
        start_seconds = time.process_time()
        conversion = intone.convert(checkpoint_directory, model_directory)
        cpu_seconds = time.process_time() - start_seconds
        update_results(
            "converted", {"conversion": conversion.to_dict() | {"cpu_seconds": cpu_seconds}}
        )

    classifier = load_classifier(checkpoint_directory)
    recognizer = intone.load(model_directory, threads=1)
    clips = sample_clips(load_test_clips(arguments.data, "crema-d"), TEST_CLIP_COUNT)
    speed = measure_speed(classifier, recognizer, clips[:TIMED_CLIP_COUNT])
    update_results("converted", {"speed": speed})
    if not arguments.timing_only:
        update_results("converted", {"agreement": measure_agreement(classifier, recognizer, clips)})


if __name__ == "__main__":
    main()
