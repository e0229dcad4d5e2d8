"""Fitting a neural network, and scoring and saving the result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from intone.corpora import Clip
from intone.evaluation import metrics
from intone.evaluation.references import assign_references
from intone.models.scorers import Outputs
from intone.models.store import NETWORK_FILE, WEIGHTS_FILE
from intone.nn.export import export_network
from intone.nn.network import Network
from intone.training import distributed
from intone.training.data.collation import BatchCollator, EncoderOutputCollator, FeatureCollator
from intone.training.data.features import ClipInputs, sample_clips
from intone.training.data.frozen_encoder import EncoderCache, compute_weights_digest
from intone.training.data.sampling import BatchDataset
from intone.training.device import get_accelerator
from intone.training.learner import FitJob, History
from intone.training.linear_probe import DEFAULT_RIDGE_STRENGTH, ProbeFitter
from intone.training.network_builder import build_encoder, build_network
from intone.training.recipe import Recipe
from intone.training.tasks import Tasks
from intone.training.trainer import Trainer, compute_task_losses, select_saved_weights
from intone.utils.arrays import Matrix

CALIBRATION_CLIP_COUNT = 300
_MIN_VARIANCE = 1e-6

# Hyperparameter names, as stored in run.json.
_STEP_FRACTION_KEY = "share_of_steps"
_PLATEAU_COUNT_KEY = "stalls"
_PROBE_STRENGTH_KEY = "probe_strength"


@dataclass(frozen=True)
class FitRequest:
    """Tells the follower processes to build a trainer for `clips`."""

    recipe: Recipe
    tasks: Tasks
    trim: bool
    clips: Sequence[Clip]
    seed: int


class NeuralLearner:
    """The `Learner` for recipes whose `system` is "network".

    Args:
        recipe: The architecture and training settings.
        tasks: The prediction targets.
        trim: Whether to reduce each clip to its speech.

    Raises:
        RecipeError: If the encoder cannot be loaded, or the architecture settings are invalid.
    """

    scorer = "onnx"

    def __init__(self, recipe: Recipe, tasks: Tasks, *, trim: bool) -> None:
        self._recipe = recipe
        self._tasks = tasks
        self._trim = trim
        encoder = build_encoder(recipe.encoder)
        build_network(recipe, tasks.output_sizes, encoder)  # fail on invalid settings up front
        self._frozen_encoder = encoder if recipe.encoder.frozen else None
        self.features = encoder.features
        self.inputs = ClipInputs(encoder.features, recipe, trim=trim)
        collator_class = EncoderOutputCollator if recipe.encoder.frozen else FeatureCollator
        self.collator = collator_class(recipe, self.inputs, encoder)
        # Run fingerprints hash this text, so the placeholder must not change.
        is_pretrained = recipe.encoder.kind == "pretrained"
        weights_digest = compute_weights_digest(encoder) if is_pretrained else "False"
        self.content_digest = f"{self.inputs.content_digest} {weights_digest}"

    def prepare_clips(self, clips: Sequence[Clip]) -> None:
        """Cache the features or frozen-encoder outputs of `clips`."""
        self.collator.prepare_clips(clips)

    def build_trainer(self, clips: Sequence[Clip], seed: int) -> Trainer:
        """Initialize a network from `seed`, and return its trainer for the prepared `clips`."""
        torch.manual_seed(seed)
        network = build_network(self._recipe, self._tasks.output_sizes, self._frozen_encoder)
        dataset = BatchDataset(clips, self.collator, self._tasks, self._recipe, seed)
        return Trainer(
            network, dataset, self._recipe, get_accelerator(), is_encoded=self.collator.is_encoded
        )

    def fit(self, job: FitJob) -> FittedNetwork:
        """Train a network on the prepared clips of `job`, then fit its linear probe, if any.

        Raises:
            RecipeError: If the loss becomes NaN or infinite.
        """
        recipe = self._recipe
        # If no checkpoint has to be selected, the validation clips are more useful for training.
        holds_out_validation = job.hold_out_validation or recipe.training.keep != "last"
        clips = job.train if holds_out_validation else [*job.train, *job.validation]
        distributed.broadcast_message(FitRequest(recipe, self._tasks, self._trim, clips, job.seed))
        trainer = self.build_trainer(clips, job.seed)
        calibration_clips = sample_clips(clips, CALIBRATION_CLIP_COUNT)
        model = FittedNetwork(
            trainer.network, self.collator, self.inputs, recipe, calibration_clips
        )
        self._initialize_normalization(model, trainer.dataset.targets.get("ratings"))

        validate = None
        if holds_out_validation and job.validation:
            validate = partial(self._compute_validation_metrics, model, job.validation)
        step_fraction = job.hyperparameters.get(_STEP_FRACTION_KEY, 1)
        state = trainer.run_epochs(
            job.checkpoint_path,
            job.seed,
            job.title,
            validate,
            last_step=max(1, round(step_fraction * trainer.total_steps)),
            final_plateau_count=int(job.hyperparameters.get(_PLATEAU_COUNT_KEY, 0)),
        )
        model.history = state.history
        model.hyperparameters[_STEP_FRACTION_KEY] = state.best_step / trainer.total_steps
        if recipe.training.schedule == "plateau":
            plateau_count = state.count_plateau_epochs(recipe.training.keep, state.best_step)
            model.hyperparameters[_PLATEAU_COUNT_KEY] = plateau_count
        if recipe.classifier.probe:
            model.hyperparameters[_PROBE_STRENGTH_KEY] = self._fit_probe(model.network, job, clips)
        return model

    def _fit_probe(self, network: Network, job: FitJob, clips: Sequence[Clip]) -> float:
        """Attach linear probes fitted on `clips` to `network`, and return their ridge strength."""
        if isinstance(self.collator, EncoderOutputCollator):
            encoder_cache = self.collator.encoder_cache
        else:
            encoder_cache = EncoderCache(
                network.encoder, self._recipe, self.inputs, store_steps=False
            )
            encoder_cache.prepare_clips([*job.train, *job.validation])
        fitter = ProbeFitter(network, self._tasks, encoder_cache, self._recipe)
        if self._recipe.classifier.probe_strength:
            # The data term grows with the copy count, so the penalty is scaled to match.
            strength = self._recipe.classifier.probe_strength * encoder_cache.copy_count
        elif job.validation:
            strength = fitter.select_strength(job.train, job.validation)
        else:
            strength = job.hyperparameters.get(_PROBE_STRENGTH_KEY, DEFAULT_RIDGE_STRENGTH)
        fitter.attach_probes(clips, strength)
        return strength

    def _initialize_normalization(self, model: FittedNetwork, ratings: Matrix | None) -> None:
        """Set the network's mean and standard-deviation buffers from the training data."""
        network = model.network
        clips = model.calibration_clips
        if self._recipe.training.standardise:
            features = (torch.from_numpy(self.collator.load_clean_frames(clip)) for clip in clips)
            mean, std = _compute_mean_and_std(features)
            network.feature_mean.copy_(mean)
            network.feature_spread.copy_(std)
        if network.mix:
            mean, std = _compute_mean_and_std(model.encode_clip(clip) for clip in clips)
            network.mix.mean.copy_(mean)
            network.mix.spread.copy_(std)
        if ratings is None:
            return
        for rating_index, values in enumerate(ratings.T):
            known_values = values[~np.isnan(values)]
            if len(known_values):
                network.rating_mean[rating_index] = float(known_values.mean())
                network.rating_spread[rating_index] = float(known_values.std()) or 1.0

    def _compute_validation_metrics(
        self, model: FittedNetwork, clips: Sequence[Clip]
    ) -> dict[str, float]:
        """Return each head's loss on `clips`, and "accuracy" and "ua" if any clip has a label."""
        outputs = model.score_clips(clips)
        targets = self._tasks.build_targets(clips)
        losses = compute_task_losses(
            model.network, _to_tensors(outputs), _to_tensors(targets), self._tasks.auxiliary_tasks
        )
        results = {f"validation_{name}": loss.item() for name, loss in losses.items()}

        labels = self._tasks.labels
        labeled_indices = [index for index, clip in enumerate(clips) if clip.label in labels]
        if labeled_indices:
            true_labels = [str(clips[index].label) for index in labeled_indices]
            class_indices = outputs["logits"][labeled_indices].argmax(axis=1)
            predicted_labels = [labels[index] for index in class_indices]
            indices = metrics.compute_confusion_indices(true_labels, predicted_labels, labels)
            confusion_matrix = metrics.compute_confusion_matrix(indices, len(labels))
            scores = metrics.compute_overall_scores(confusion_matrix)
            results |= {"accuracy": scores["wa"], "ua": scores["ua"]}
        return results


class FittedNetwork:
    """The `FittedModel` of a neural network.

    Attributes:
        network: The torch network.
        calibration_clips: A sample of the training clips, for normalization and quantization.
    """

    def __init__(
        self,
        network: Network,
        collator: BatchCollator,
        inputs: ClipInputs,
        recipe: Recipe,
        calibration_clips: Sequence[Clip],
    ) -> None:
        self.network = network
        self.calibration_clips = calibration_clips
        self.history: History = []
        self.hyperparameters: dict[str, float] = {}
        self._accelerator = get_accelerator()
        self._collator = collator
        self._inputs = inputs
        self._recipe = recipe

    @torch.no_grad()
    def score_clips(self, clips: Sequence[Clip], *, truncate: bool = False) -> Outputs:
        """Return each head's outputs for the prepared `clips`, averaged over each clip's windows.

        With `truncate`, an encoder that truncates its input scores only each clip's first window.
        A speaker-conditioned network takes each clip's reference from `clips`.
        """
        self.network.eval()
        device = self._accelerator.device
        references = assign_references(clips) if self.network.conditioner else {}
        batch_outputs: dict[str, list[Tensor]] = defaultdict(list)
        clip_indices = []
        for indices, batch in self._collator.iterate_scoring_batches(clips, truncate=truncate):
            inputs, lengths = batch.to(device)
            reference_inputs = {}
            if references:
                assert isinstance(self._collator, FeatureCollator)
                batch_references = [references.get(clips[index]) for index in indices]
                reference_inputs = self._collator.collate_references(batch_references)
            with self._accelerator.autocast():
                outputs = self.network(
                    inputs,
                    lengths,
                    encoded=self._collator.is_encoded,
                    **send_to_device(reference_inputs, device),
                )
            clip_indices += indices
            for name in self.network.heads:
                batch_outputs[name].append(outputs[name].cpu())

        clip_index = torch.tensor(clip_indices)
        window_counts = clip_index.bincount()[:, None]
        mean_outputs = {}
        for name in self.network.heads:
            window_outputs = torch.cat(batch_outputs[name])
            sums = torch.zeros(len(clips), window_outputs.shape[1])
            sums.index_add_(0, clip_index, window_outputs)
            mean_outputs[name] = (sums / window_counts).numpy()
        return mean_outputs

    @torch.no_grad()
    def encode_clip(self, clip: Clip) -> Tensor:
        """Return the encoder's (step_count, width) hidden states for a prepared clip."""
        if self._collator.is_encoded:
            return torch.from_numpy(self._collator.load_clean_frames(clip)).float()
        self.network.eval()
        sequences = []
        for _, batch in self._collator.iterate_scoring_batches([clip]):
            inputs, lengths = batch.to(self._accelerator.device)
            with self._accelerator.autocast():
                hidden_states, step_counts = self.network.encode(inputs, lengths)
            for index, sequence in enumerate(hidden_states):
                sequences.append(
                    sequence if step_counts is None else sequence[: step_counts[index]]
                )
        return torch.cat(sequences).float().cpu()

    def save(self, directory: Path) -> None:
        """Write the ONNX graph and the trained torch weights to `directory`."""
        network = self.network.cpu()
        save_network(network, self._recipe, self._inputs, self.calibration_clips, directory)
        network.to(self._accelerator.device)


def save_network(
    network: Network,
    recipe: Recipe,
    inputs: ClipInputs,
    calibration_clips: Sequence[Clip],
    directory: Path,
) -> None:
    """Write the ONNX graph and the torch weights of `network`, which must be on the CPU."""
    calibration_features = None
    if recipe.quantise:
        calibration_features = inputs.iterate_calibration_features(
            calibration_clips, recipe.window_seconds
        )
    export_network(network, directory / NETWORK_FILE, calibration_features)
    weights = {
        name: values.contiguous() for name, values in select_saved_weights(network, recipe).items()
    }
    (directory / WEIGHTS_FILE).write_bytes(safetensors.torch.save(weights))


def _to_tensors(arrays: dict[str, Matrix]) -> dict[str, Tensor]:
    device = get_accelerator().device
    return {name: torch.from_numpy(values).to(device) for name, values in arrays.items()}


def _compute_mean_and_std(sequences: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Return per-column statistics over all frames of (frame_count, width) `sequences`."""
    frame_count = 0
    sums = torch.zeros((), dtype=torch.float64)
    squared_sums = torch.zeros((), dtype=torch.float64)
    for sequence in sequences:
        frame_count += len(sequence)
        sums = sums + sequence.double().sum(dim=0)
        squared_sums = squared_sums + sequence.double().square().sum(dim=0)
    mean = sums / frame_count
    variance = squared_sums / frame_count - mean.square()
    return mean, variance.clamp(min=_MIN_VARIANCE).sqrt()
