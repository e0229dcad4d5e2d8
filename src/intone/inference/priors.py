"""Parse and validate user-supplied values per class: priors and decision thresholds."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from intone.errors import UsageError
from intone.labels import find_label
from intone.utils.arrays import Matrix
from intone.utils.validation import check_mapping, check_number, check_string

Priors = Mapping[str, float] | str  # a string has the form "neutral=0.8,anger=5%"
Thresholds = Priors

_LOG_ZERO = -1e4  # finite, so that means of logits are not NaN
_EPSILON = 1e-9


def compute_log_priors(priors: Priors, labels: Sequence[str]) -> Matrix:
    """Return the log prior of each of `labels`.

    Classes that `priors` omits divide the remaining probability equally. If none is omitted,
    the values are weights and need not sum to 1.

    Raises:
        UsageError: If `priors` is malformed, names an unknown class, repeats one, has a negative
            value, is all zero, or sums to more than 1 while omitting a class.
    """
    priors_by_label = _resolve_class_values("priors", priors, labels, "neutral=0.8,anger=0.05")
    for label, prior in priors_by_label.items():
        if not 0 <= prior < math.inf:
            raise UsageError(f"priors: {label!r} must be finite and non-negative, not {prior}")

    total = sum(priors_by_label.values())
    omitted_count = len(labels) - len(priors_by_label)
    if omitted_count and total > 1 + _EPSILON:
        raise UsageError(f"priors must sum to at most 1 when classes are omitted, not {total:g}")
    default_prior = (1 - total) / omitted_count if omitted_count else 0
    weights = np.array([priors_by_label.get(label, default_prior) for label in labels])
    is_positive = weights > _EPSILON
    if not is_positive.any():
        raise UsageError("priors: at least one class must have a prior above 0")
    log_priors = np.log(weights, out=np.full(len(labels), _LOG_ZERO), where=is_positive)
    return log_priors.astype(np.float32)


def resolve_thresholds(thresholds: Thresholds, labels: Sequence[str]) -> dict[str, float]:
    """Return the decision threshold of each class that `thresholds` names.

    Raises:
        UsageError: If `thresholds` is malformed, names an unknown class, repeats one, or has a
            value that is not from 0 to 1.
    """
    thresholds_by_label = _resolve_class_values("threshold", thresholds, labels, "anger=0.3")
    for label, threshold in thresholds_by_label.items():
        if not 0 <= threshold <= 1:
            raise UsageError(f"threshold: {label!r} must be from 0 to 1, not {threshold}")
    return thresholds_by_label


def _resolve_class_values(
    argument_name: str, values: Mapping[str, float] | str, labels: Sequence[str], example: str
) -> dict[str, float]:
    """Return `values` keyed by the model's own class names."""
    if isinstance(values, str):
        try:
            entries = [_parse_entry(entry) for entry in values.split(",") if entry.strip()]
        except ValueError:
            raise UsageError(
                f"{argument_name} must have the form {example}, not {values!r}"
            ) from None
    else:
        check_mapping(optional=False, **{argument_name: values})
        entries = list(values.items())

    values_by_label: dict[str, float] = {}
    for name, value in entries:
        check_string(optional=False, **{f"{argument_name}_key": name})
        check_number(optional=False, **{f"{argument_name}_value": value})
        label = resolve_label(argument_name, name, labels)
        if label in values_by_label:
            raise UsageError(f"{argument_name}: class {label!r} is specified more than once")
        values_by_label[label] = float(value)
    return values_by_label


def resolve_label(argument_name: str, name: str, labels: Sequence[str]) -> str:
    """Return the element of `labels` that `name` refers to, or raise UsageError."""
    label = find_label(name, labels)
    if label is None:
        raise UsageError(
            f"{argument_name}: the model has no class {name!r}; "
            f"its classes are {', '.join(labels) or 'none'}"
        )
    return label


def _parse_entry(entry: str) -> tuple[str, float]:
    name, _, value = entry.strip().partition("=")
    return name, float(value[:-1]) / 100 if value.endswith("%") else float(value)
