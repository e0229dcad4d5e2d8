"""The interface that neural networks and classical baselines share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from intone.corpora import Clip
from intone.models.scorers import Outputs
from intone.training.data.features import ClipInputs

History = list[dict[str, float]]  # for each epoch: the step, losses and validation scores


@dataclass(frozen=True)
class FitJob:
    """The data and options of one call to `Learner.fit`.

    Attributes:
        title: Shown in progress messages.
        train: The training clips.
        validation: The clips that select the checkpoint and hyperparameters; may be empty.
        seed: The random seed.
        work_directory: Holds the checkpoint and the run's results.
        hold_out_validation: Never train on `validation`, so that it can calibrate the model.
        hyperparameters: Values selected by earlier fits, for a job without validation clips.
    """

    title: str
    train: Sequence[Clip]
    validation: Sequence[Clip]
    seed: int
    work_directory: Path
    hold_out_validation: bool = False
    hyperparameters: Mapping[str, float] = field(default_factory=dict)

    @property
    def checkpoint_path(self) -> Path:
        """The file from which an interrupted fit resumes."""
        return self.work_directory / "checkpoint.pt"


class FittedModel(Protocol):
    """The result of `Learner.fit`.

    Attributes:
        history: The training history; empty for a model that has no epochs.
        hyperparameters: The values selected on the validation clips. run.json stores the keys.
    """

    history: History
    hyperparameters: dict[str, float]

    def score_clips(self, clips: Sequence[Clip], *, truncate: bool = False) -> Outputs:
        """Return the raw outputs of each head, with one row for each of the prepared `clips`.

        With `truncate`, an encoder that truncates its input scores only each clip's first window.
        """

    def save(self, directory: Path) -> None:
        """Write the model's weight files to `directory`."""


class Learner(Protocol):
    """Fits models of one recipe.

    Attributes:
        scorer: The `scorer` value of the saved model's configuration.
        features: The name of the input feature set.
        inputs: Loads the audio and features of clips.
        content_digest: Identifies the pretrained weights, noise recordings and VAD in use.
    """

    scorer: str
    features: str
    inputs: ClipInputs
    content_digest: str

    def prepare_clips(self, clips: Sequence[Clip]) -> None:
        """Cache the inputs of `clips`. Required before they are trained on or scored."""

    def fit(self, job: FitJob) -> FittedModel:
        """Fit a model, resuming from the checkpoint of `job` if it exists."""
