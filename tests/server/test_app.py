import mimetypes

import pytest

import intone
from helpers.audio import EXAMPLE_PATH, RATE
from helpers.server import (
    open_stream,
    receive_until_closed,
    run_test_server,
    send_command,
    send_request,
    upload_audio,
)
from intone.io.triage import build_triage_rows


def test_health_route_reports_ok(address):
    assert send_request(address, "GET", "/health").json() == {"status": "ok"}


def test_model_route_reports_labels_and_limits(address):
    model = send_request(address, "GET", "/v1/model").json()
    assert len(model["labels"]) == 7
    assert model["limits"]["max_seconds"] == 20


def test_openapi_document_describes_multipart_upload(address):
    document = send_request(address, "GET", "/openapi.json").json()
    operation = document["paths"]["/v1/predict"]["post"]
    assert "multipart/form-data" in operation["requestBody"]["content"]


def test_scripts_have_javascript_media_type_despite_system_mapping(recognizer):
    mimetypes.add_type("text/plain", ".js")
    with run_test_server(recognizer) as address:
        response = send_request(address, "GET", "/page/main.js")
    assert "javascript" in response.headers["content-type"]


@pytest.mark.parametrize("path", ["/", "/page/index.html"])
def test_page_has_content_security_policy(path, address):
    response = send_request(address, "GET", path)
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


@pytest.mark.slow
def test_requests_select_speaker_profile_and_priors(recognizer, address, pcm, tmp_path):
    profile = recognizer.enroll(EXAMPLE_PATH)
    profile_path = tmp_path / "profiles/ann.profile"
    profile.save(profile_path)
    profile.save(tmp_path / "private.profile")
    options = {"speaker": profile_path, "priors": {"joy": 0.5}}

    with run_test_server(recognizer, profile_directory=profile_path.parent) as profile_address:
        query = {"speaker": "ann", "priors": "joy=0.5"}
        adjusted = upload_audio(profile_address, params=query).json()
        assert adjusted["scores"] == recognizer.predict(EXAMPLE_PATH, **options).to_dict()["scores"]
        unadjusted = upload_audio(profile_address).json()
        assert unadjusted == upload_audio(address).json()
        assert unadjusted != adjusted

        with open_stream(profile_address, "?speaker=ann&priors=joy=0.5") as websocket:
            websocket.send(pcm.tobytes())
            send_command(websocket, "close")
            expected = recognizer.predict(pcm, RATE, **options).segments[-1].to_dict()
            assert receive_until_closed(websocket)[-1]["scores"] == expected["scores"]

        for query in ({"speaker": "../private.profile"}, {"speaker": "bob"}, {"priors": "joy"}):
            assert upload_audio(profile_address, params=query).status_code == 400


def test_speaker_parameter_requires_profile_directory(address):
    response = upload_audio(address, params={"speaker": "ann"})
    assert "--speakers" in response.json()["error"]


def test_upload_returns_same_triage_and_episodes_as_commands(address, recognizer, tmp_path):
    query = {"triage": "true", "episodes": "Neutral", "diarize": "true", "threshold": "joy=0"}
    record = upload_audio(address, params=query).json()
    assert record["emotion"] == "joy"
    assert record["model"] == {"name": "default", "digest": recognizer.model_info.digest}

    result = recognizer.predict(EXAMPLE_PATH, diarize=True, threshold={"joy": 0})
    assert record["triage"] == build_triage_rows(result)
    (review,) = intone.review(EXAMPLE_PATH, tmp_path, emotion="neutral", model=recognizer)
    assert record["episodes"][0]["score"] == pytest.approx(review.score, abs=1e-4)
    assert record["episodes"][0]["speaker"] == review.episodes[0].speaker

    assert upload_audio(address, params={"episodes": "anger"}).json()["episodes"] == []
    assert "no class" in upload_audio(address, params={"episodes": "rage"}).json()["error"]


def test_upload_takes_raw_pcm_with_encoding(address, recognizer, pcm):
    record = upload_audio(address, pcm.tobytes(), params={"encoding": "s16le"}).json()
    assert record["scores"] == recognizer.predict(pcm, RATE).to_dict()["scores"]
    query = {"encoding": "mulaw", "sample_rate": 4000, "channels": 2}
    assert upload_audio(address, b"\xff" * 8000, params=query).json()["duration"] == 1
    assert "encoding" in upload_audio(address, params={"sample_rate": 8000}).json()["error"]
