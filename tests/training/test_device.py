import logging

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("capabilities", "expected_mode"),
    [({"avx512_bf16": True}, "bf16"), ({"avx512_bf16": False}, "no"), ({"neon": True}, "no")],
)
def test_get_mixed_precision_follows_cpu_capabilities(capabilities, expected_mode, monkeypatch):
    from intone.training.device import get_mixed_precision

    monkeypatch.delenv("ACCELERATE_MIXED_PRECISION", raising=False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: capabilities)
    assert get_mixed_precision.__wrapped__() == expected_mode


def test_get_accelerator_redirects_accelerate_warnings(monkeypatch, caplog):
    from intone.training.device import get_accelerator

    def warn_about_kernel():
        logging.getLogger("accelerate.utils.other").warning("old kernel")

    monkeypatch.setattr("accelerate.accelerator.check_os_kernel", warn_about_kernel)
    with caplog.at_level(logging.DEBUG, "intone"):
        get_accelerator.__wrapped__()
    expected = ("intone.training.device", logging.DEBUG, "accelerate: old kernel")
    assert caplog.record_tuples == [expected]
    assert logging.getLogger("accelerate").propagate
