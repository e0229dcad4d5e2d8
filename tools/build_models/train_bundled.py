"""Train `commercial` or `default` and write it into the package. Rerun to resume."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import (
    ACTED_CORPORA,
    COMMERCIAL_CORPORA,
    INDOWAVE,
    SIX_EMOTIONS,
    DataDirectory,
    create_argument_parser,
    get_held_out_model_directory,
)
from benchmarks.common.results import update_results
from intone.audio import SAMPLE_RATE
from intone.corpora import Corpus
from intone.evaluation.overlap import describe_training_data, record_training_hashes
from intone.labels import EMOTIONS
from intone.models import BUNDLED_DIRECTORY, ModelConfig
from intone.models.scorers import open_scorer
from intone.models.store import NETWORK_FILE
from intone.nn.encoders.whisper import WhisperEncoder
from intone.training import runs
from intone.training.neural import FittedNetwork
from intone.utils.filesystem import get_cache_directory
from tools.build_models import shared_encoder
from tools.build_models.cross_corpus import BundledFitter, HeldOutScores, add_class_bias
from tools.build_models.training_data import build_training_corpus, load_bundled_recipe


@dataclass(frozen=True)
class ModelSpec:
    """The training corpora and classes of a bundled model, and the text of its model card."""

    corpus_names: tuple[str, ...]
    labels: tuple[str, ...]
    description: str
    terms: str


WORK_DIRECTORY = get_cache_directory() / "bundled"
_CREDIT = "It runs on the encoder of OpenAI's Whisper small (Radford et al. 2022)."
MODEL_SPECS = {
    "commercial": ModelSpec(
        corpus_names=(*COMMERCIAL_CORPORA, INDOWAVE),
        labels=SIX_EMOTIONS,
        description=f"Six emotions, from six acted corpora and ordinary speech. {_CREDIT}",
        terms="Commercial use is allowed, with credit: CC BY 4.0.",
    ),
    "default": ModelSpec(
        corpus_names=ACTED_CORPORA,
        labels=EMOTIONS,
        description=f"Seven emotions, from eight acted corpora and ordinary speech. {_CREDIT}",
        terms="Non-commercial use only: CC BY-NC-SA 4.0, as RAVDESS and nEMO are.",
    ),
}


def create_fitter(data: DataDirectory, model_name: str) -> tuple[Corpus, BundledFitter]:
    """Return the training corpus of the bundled model `model_name`, and a fitter for it."""
    spec = MODEL_SPECS[model_name]
    corpus = build_training_corpus(data, spec.corpus_names, spec.labels)
    fitter = BundledFitter(data, corpus, load_bundled_recipe(data), WORK_DIRECTORY / model_name)
    return corpus, fitter


def ensure_shared_encoder(fitter: BundledFitter, model: FittedNetwork) -> dict[str, str]:
    """Export the shared encoder unless it exists, and return its ModelConfig fields.

    It is exported with `commercial`, so that only commercial-use data calibrates its quantization.
    """
    if not shared_encoder.find_encoder_files():
        encoder = model.network.encoder
        assert isinstance(encoder, WhisperEncoder)
        window_seconds = fitter.recipe.window_seconds
        shared_encoder.truncate_position_embedding(encoder, window_seconds)
        calibration_features = fitter.learner.inputs.iterate_calibration_features(
            model.calibration_clips, window_seconds
        )
        shared_encoder.export_shared_encoder(model.network, calibration_features)
    return shared_encoder.find_encoder_files()


def calibrate_model(
    fitter: BundledFitter,
    model: FittedNetwork,
    held_out_scores: Collection[HeldOutScores],
    bias: np.ndarray,
) -> ModelConfig:
    """Return the configuration of the biased `model`, calibrated on the held-out logits."""
    clips = []
    logits = []
    for scores in held_out_scores:
        clips += [*scores.clips, *scores.fragments]
        logits += [scores.logits + bias, scores.fragment_logits + bias]
    config = runs.build_model_config(fitter.recipe, fitter.tasks, "onnx", fitter.learner.features)
    config = fitter.calibrate_config(config, clips, np.concatenate(logits))
    baseline_logits = fitter.compute_baseline_logits(
        model,
        [clip for scores in held_out_scores for clip in scores.clips],
        np.concatenate([scores.logits + bias for scores in held_out_scores]),
    )
    return replace(config, baseline_logits=baseline_logits)


def export_model(model: FittedNetwork, config: ModelConfig, directory: Path) -> None:
    """Write the head of `model` and `config` to `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    calibration_outputs = (model.encode_clip(clip).numpy() for clip in model.calibration_clips)
    shared_encoder.export_head(model.network, directory / NETWORK_FILE, calibration_outputs)
    config.write(directory)


def get_class_bias_path(model_name: str) -> Path:
    """Return the cache file of the class bias, with which `train_fast` rebuilds its teacher."""
    return WORK_DIRECTORY / model_name / "class-bias.npy"


def measure_quantization_agreement(
    model_name: str, fitter: BundledFitter, model: FittedNetwork
) -> float:
    """Return the fraction of clips on which the bundled int8 network agrees with torch."""
    clips = [*fitter.conversations.clips, *model.calibration_clips]
    directory = BUNDLED_DIRECTORY / model_name
    scorer = open_scorer(directory, ModelConfig.read(directory))
    window_samples = round(fitter.recipe.window_seconds * SAMPLE_RATE)
    onnx_logits = [
        scorer(fitter.learner.inputs.load_audio(clip)[:window_samples])["logits"][0]
        for clip in clips
    ]
    torch_logits = model.score_clips(clips)["logits"]
    return float(np.mean(np.argmax(onnx_logits, axis=1) == torch_logits.argmax(axis=1)))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("model", choices=MODEL_SPECS)
    arguments = parser.parse_args()
    model_name = arguments.model
    if model_name != "commercial" and not shared_encoder.find_encoder_files():
        parser.error("the shared encoder is missing; train commercial first, which exports it")
    enable_console_output()
    spec = MODEL_SPECS[model_name]
    corpus, fitter = create_fitter(arguments.data, model_name)
    model = fitter.fit_network()
    held_out_models = {name: fitter.fit_network(name) for name in spec.corpus_names}
    held_out_scores = {
        name: fitter.score_held_out_corpus(held_out_model, name)
        for name, held_out_model in held_out_models.items()
    }
    bias = fitter.fit_class_bias(model, held_out_scores)
    np.save(get_class_bias_path(model_name), bias)
    for unbiased_model in (model, *held_out_models.values()):
        add_class_bias(unbiased_model, bias)

    config = calibrate_model(fitter, model, held_out_scores.values(), bias)
    encoder_files = ensure_shared_encoder(fitter, model)
    config.recipe["augmentation"]["noise_folder"] = "ESC-10"
    config = replace(
        config,
        stem_file=encoder_files["stem_file"],
        encoder_file=encoder_files["encoder_file"],
        rating_range=[-1, 1],
        description=spec.description,
        terms=spec.terms,
        training_data=describe_training_data(corpus.sources, fitter.clips, fitter.audio_stats),
    )
    directory = BUNDLED_DIRECTORY / model_name
    export_model(model, config, directory)
    record_training_hashes(fitter.clips, fitter.audio_stats, directory)

    # benchmarks.validation scores each training corpus with the model that omits it.
    held_out_config = replace(
        config,
        stem_file=str(directory / config.stem_file),
        encoder_file=str(directory / config.encoder_file),
    )
    for name, held_out_model in held_out_models.items():
        export_model(
            held_out_model, held_out_config, get_held_out_model_directory(model_name, name)
        )
    agreement = measure_quantization_agreement(model_name, fitter, model)
    update_results("quantisation", {model_name: agreement})


if __name__ == "__main__":
    main()
