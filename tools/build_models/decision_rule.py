"""Per-class logit biases, fitted jointly on the validation sets.

The biases maximize the mean UA on unseen corpora, subject to limits on false alarms in
conversation and to a minimum recall for each emotion. Each rate is made differentiable by
replacing the argmax with a softmax, whose temperature is then lowered.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

MAX_MELD_FALSE_ANGER = 0.09
MIN_RECALL = 0.36
MIN_ANGER_RECALL = 0.66
# Weights of the squared violations. False alarms take precedence if not all limits can be met.
_FALSE_ALARM_PENALTY = 100
_RECALL_PENALTY = 3
# In standard deviations of the logits.
_SOFTMAX_TEMPERATURES = (0.15, 0.05)
_ITERATION_COUNT = 40


@dataclass(frozen=True)
class ScoredSet:
    """The logits of a validation set, with each row's true class index and its weight."""

    logits: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def compute_confusion(self, bias: Tensor, temperature: float) -> Tensor:
        """Return the soft confusion matrix. The row of a class that the set lacks is zero."""
        probabilities = ((torch.from_numpy(self.logits) + bias) / temperature).softmax(dim=1)
        membership = np.eye(len(bias))[self.targets] * self.weights[:, None]
        membership /= np.maximum(membership.sum(axis=0), 1e-12)
        return torch.from_numpy(membership).T @ probabilities


def fit_class_bias(
    corpora: Mapping[str, ScoredSet],
    conversations: ScoredSet,
    meld: ScoredSet,
    labels: Sequence[str],
    min_neutral_fraction: float,
) -> np.ndarray:
    """Return a zero-mean bias for each of `labels`.

    Args:
        corpora: Acted corpora, each scored by a network that was not trained on it.
        conversations: Speech that is assumed to be neutral, weighted by duration.
        meld: Lively speech, whose neutral clips limit false anger.
        labels: The class of each logit column.
        min_neutral_fraction: Required fraction of `conversations` that is classified as neutral.
    """
    neutral_index = labels.index("neutral")
    anger_index = labels.index("anger")
    min_recalls = torch.full((len(labels),), MIN_RECALL)
    min_recalls[anger_index] = MIN_ANGER_RECALL
    all_logits = np.concatenate([corpus.logits for corpus in corpora.values()])
    logit_std = float((all_logits - all_logits.mean(axis=1, keepdims=True)).std())
    has_class = torch.tensor(
        np.array([np.isin(range(len(labels)), corpus.targets) for corpus in corpora.values()])
    )
    bias = torch.zeros(len(labels), dtype=torch.float64, requires_grad=True)

    def compute_loss(temperature: float) -> Tensor:
        recalls = torch.stack(
            [corpus.compute_confusion(bias, temperature).diagonal() for corpus in corpora.values()]
        )
        mean_ua = (recalls.sum(dim=1) / has_class.sum(dim=1)).mean()
        mean_recalls = recalls.sum(dim=0) / has_class.sum(dim=0)
        conversation_rates = conversations.compute_confusion(bias, temperature)[neutral_index]
        meld_rates = meld.compute_confusion(bias, temperature)[neutral_index]
        false_alarm_violations = torch.stack(
            [
                min_neutral_fraction - conversation_rates[neutral_index],
                meld_rates[anger_index] - MAX_MELD_FALSE_ANGER,
            ]
        )
        return (
            _FALSE_ALARM_PENALTY * false_alarm_violations.relu().square().sum()
            + _RECALL_PENALTY * (min_recalls - mean_recalls).relu().square().sum()
            - mean_ua
        )

    for relative_temperature in _SOFTMAX_TEMPERATURES:
        optimizer = torch.optim.LBFGS(
            [bias], max_iter=_ITERATION_COUNT, line_search_fn="strong_wolfe"
        )

        def compute_gradient(temperature: float = relative_temperature * logit_std) -> Tensor:
            bias.grad = None
            loss = compute_loss(temperature)
            loss.backward()
            return loss

        optimizer.step(compute_gradient)
    return (bias - bias.mean()).detach().float().numpy()
