"""Checks the service against its own OpenAPI document."""

import pytest
from hypothesis import HealthCheck, given, settings

import intone
from helpers.audio import EXAMPLE_PATH, load_sentence, write_audio
from helpers.server import run_test_server, send_request

pytestmark = pytest.mark.slow

TOKEN = "a-long-secret"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
OPERATION_IDS = ["health", "model", "predict", "metrics"]


@pytest.fixture(scope="module")
def token_address():
    with run_test_server(intone.load("fast"), token=TOKEN) as address:
        yield address


@pytest.fixture(scope="module")
def schema(token_address):
    import schemathesis

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield schemathesis.openapi.from_url(f"http://{token_address}/openapi.json")


def validate_case(case, **request_options):
    from schemathesis.specs.openapi.checks import positive_data_acceptance

    # The schema cannot say which bytes are audio, or which classes the model has.
    return case.call_and_validate(
        headers=AUTHORIZATION, excluded_checks=[positive_data_acceptance], **request_options
    )


def test_operations_have_plain_ids_and_typed_responses(token_address):
    paths = send_request(token_address, "GET", "/openapi.json").json()["paths"]
    operations = [operation for methods in paths.values() for operation in methods.values()]
    assert [operation["operationId"] for operation in operations] == OPERATION_IDS
    for operation in operations:
        for response in operation["responses"].values():
            (content,) = response["content"].values()
            assert "$ref" in content["schema"] or content["schema"] == {"type": "string"}


@pytest.mark.parametrize("operation_id", OPERATION_IDS)
def test_generated_requests_get_documented_responses(operation_id, schema, tmp_path):
    from schemathesis import GenerationMode

    audio = write_audio(tmp_path / "a.wav", load_sentence()[:8000]).read_bytes()
    operation = schema.find_operation_by_id(operation_id)
    strategy = operation.as_strategy()
    if operation_id == "predict":
        strategy |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(strategy)
    def check_case(case):
        validate_case(case)
        if operation_id == "predict" and case.meta.generation.mode.is_positive:
            # A generated file is never audio, so the generated options would not reach the model.
            validate_case(case, files={"file": audio})

    check_case()


def test_result_with_triage_and_episodes_matches_schema(schema):
    case = schema.find_operation_by_id("predict").Case(
        query={"triage": "true", "episodes": "neutral", "num_speakers": 1},
        body={"file": EXAMPLE_PATH.read_bytes()},
        media_type="multipart/form-data",
    )
    result = validate_case(case).json()
    assert result["episodes"]
    assert set(result) <= set(schema.raw_schema["components"]["schemas"]["Result"]["properties"])
