import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from intone.nn.heads import MarginHead, compute_classification_loss

pytestmark = pytest.mark.slow


def test_margin_head_applies_margin_only_in_loss():
    head = MarginHead(5, 3, scale=30, margin=0.4).requires_grad_(False)
    embedding = torch.randn(1, 5)
    cosines = torch.cosine_similarity(embedding, head.weight).numpy()
    logits = head(embedding)
    np.testing.assert_allclose(logits[0], 30 * cosines, atol=1e-4)

    margin_logits = 30 * (cosines - [0, 0.4, 0])
    loss = compute_classification_loss(head, logits, torch.tensor([[0.0, 1, 0]]))
    assert loss.item() == pytest.approx(logsumexp(margin_logits) - margin_logits[1], abs=1e-4)
