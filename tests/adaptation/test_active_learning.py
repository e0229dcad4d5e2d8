import numpy as np

from intone.adaptation.active_learning import select_by_margin


def test_select_by_margin_picks_the_smallest_margin_in_two_of_three_queries():
    logits = np.tile([1.0, 0, 0], (100, 1))
    logits[7] = (0.5, 0.5, 0)  # the smallest margin, but already labeled
    logits[8] = (0.4, 0, 0.5)
    unlabeled_indices = np.delete(np.arange(100), 7)
    queries = [select_by_margin(logits, unlabeled_indices, count) for count in range(30)]
    assert queries.count((8, "chosen")) == 20
    assert len({index for index, strategy in queries if strategy == "random"}) > 7
