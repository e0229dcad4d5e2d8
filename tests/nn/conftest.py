import pytest


def pytest_ignore_collect(config):
    """Skip importing torch in a quick run, which would deselect every test in this directory."""
    return True if config.getoption("markexpr") == "not slow" else None


@pytest.fixture(autouse=True)
def seed_torch():
    import torch

    torch.manual_seed(0)
