"""Seeded sampling from sequences of arbitrary objects, without conversion to NumPy arrays."""

from collections.abc import Sequence

from numpy.random import Generator


def shuffle_items[T](items: Sequence[T], rng: Generator) -> list[T]:
    """Return a random permutation of `items`."""
    return [items[index] for index in rng.permutation(len(items))]


def choose_item[T](items: Sequence[T], rng: Generator) -> T:
    """Return one of `items`, drawn uniformly."""
    return items[int(rng.integers(len(items)))]


def sample_items[T](items: Sequence[T], count: int, rng: Generator) -> list[T]:
    """Return `count` of `items`, drawn without replacement."""
    return [items[index] for index in rng.choice(len(items), count, replace=False)]
