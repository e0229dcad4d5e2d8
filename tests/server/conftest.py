import pytest

from helpers.audio import load_sentence
from helpers.server import encode_pcm, run_test_server


@pytest.fixture(scope="module")
def address(recognizer):
    with run_test_server(recognizer, max_upload_mb=1, max_seconds=20) as address:
        yield address


@pytest.fixture(scope="session")
def pcm():
    """One sentence as 16-bit samples."""
    return encode_pcm(load_sentence())


@pytest.fixture(autouse=True)
def assert_no_server_traceback(capfd, caplog):
    yield
    assert "Traceback" not in capfd.readouterr().err
    assert not any(record.exc_info for record in caplog.get_records("call"))
