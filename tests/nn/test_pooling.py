import numpy as np
import pytest
import torch
from scipy.special import softmax

from helpers.networks import POOLING_KINDS, count_parameters
from intone.nn.pooling import DoubleMultiHeadPooling, MeanPooling, StatisticsPooling
from intone.training.network_builder import build_pooling
from intone.training.recipe import PoolingSettings

pytestmark = pytest.mark.slow


def pool_all_steps(pooling, hidden):
    """Return the pooled vectors and attention weights of one span that covers every step."""
    return pooling(hidden, torch.ones(len(hidden), 1, hidden.shape[1], dtype=torch.bool))


@pytest.mark.parametrize("head_count", [4, 8, 16, 32, 64])
def test_attention_pooling_has_published_sizes(head_count):
    for kind in ("self-attention", "multi-head"):
        pooling = build_pooling(PoolingSettings(kind, head_count), 5120)
        assert count_parameters(pooling) == 5120
        assert pooling.width == 5120
    double = build_pooling(PoolingSettings("double-multi-head", head_count), 5120)
    assert count_parameters(double) == 5120 + 5120 // head_count
    assert double.width == 5120 // head_count
    assert double.head_drop == (0.3 if head_count >= 16 else 0.01)


def test_mean_pooling_equals_formula():
    hidden = torch.randn(2, 9, 6) + 5
    pooled, _ = pool_all_steps(MeanPooling(6), hidden)
    torch.testing.assert_close(pooled, hidden.mean(1))


def test_statistics_pooling_equals_formula():
    hidden = torch.randn(2, 9, 6) + 5
    pooled, _ = pool_all_steps(StatisticsPooling(6), hidden)
    expected = torch.cat([hidden.mean(1), hidden.std(1, correction=0)], dim=1)
    torch.testing.assert_close(pooled, expected)


@pytest.mark.parametrize(("head_count", "scaled"), [(1, False), (3, False), (3, True)])
def test_attention_pooling_equals_formula(head_count, scaled):
    double = DoubleMultiHeadPooling(12, head_count, 0.3, scaled=scaled)
    double.eval().requires_grad_(False)
    hidden = 3 * torch.randn(1, 9, 12)
    head_inputs = np.split(hidden[0].numpy(), head_count, axis=1)
    divisor = np.sqrt(head_count) if scaled else 1
    head_vectors = np.stack(
        [
            softmax(values @ query / divisor) @ values
            for values, query in zip(head_inputs, double.over_time.queries.numpy(), strict=True)
        ]
    )

    pooled, weights = pool_all_steps(double.over_time, hidden)
    np.testing.assert_allclose(pooled[0], head_vectors.ravel(), atol=1e-5)
    np.testing.assert_allclose(weights.sum(2), 1, atol=1e-5)

    pooled, _ = pool_all_steps(double, hidden)
    expected = softmax(head_vectors @ double.query.numpy()) @ head_vectors
    np.testing.assert_allclose(pooled[0], expected, atol=1e-5)


def test_head_drop_matches_probability_and_keeps_one_head():
    hidden = torch.randn(2000, 3, 32)

    def count_active_heads(head_drop):
        _, weights = pool_all_steps(DoubleMultiHeadPooling(32, 16, head_drop), hidden)
        return (weights.sum(dim=2) > 0).sum(dim=1)

    assert (count_active_heads(1.0) == 1).all()
    assert count_active_heads(0.3).float().mean() == pytest.approx(0.7 * 16, abs=0.2)


@pytest.mark.parametrize("kind", POOLING_KINDS)
def test_pooling_of_span_equals_pooling_of_slice(kind):
    pooling = build_pooling(PoolingSettings(kind, 4), 8).eval()
    hidden = torch.randn(1, 10, 8)
    span_masks = torch.ones(1, 2, 10, dtype=torch.bool)
    span_masks[0, 1, :6] = False
    actual, _ = pooling(hidden, span_masks)
    expected, _ = pool_all_steps(pooling, hidden[:, 6:])
    torch.testing.assert_close(actual[1], expected[0])
