import pytest

from intone import UsageError
from intone.jobs.compare_systems import list_systems, order_names


def test_list_systems_applies_network_sweeps_only_to_networks():
    systems = list_systems(
        ["aromi", "aromi:pooling.heads=2:name=two", "gmm"],
        {"training.max_steps": "3"},
        {"pooling.heads": ["4", "8"]},
    )
    expected_names = ["gmm", "aromi:pooling.heads=4", "aromi:pooling.heads=8", "two"]
    assert order_names([system.name for system in systems], "gmm") == expected_names
    network_recipes = [system.recipe for system in systems[:-1]]
    assert [recipe.pooling.heads for recipe in network_recipes] == [4, 8, 2]
    assert [recipe.training.max_steps for recipe in network_recipes] == [3, 3, 3]


def test_list_systems_rejects_duplicate_names():
    with pytest.raises(UsageError, match="two systems"):
        list_systems(["gmm", "gmm"], {})
