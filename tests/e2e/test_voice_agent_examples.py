"""The examples, on the real frameworks. They are slow to import, so each test imports its own."""

import asyncio
import os

import numpy as np
import pytest

from helpers.audio import iter_chunks, load_sentence, make_silence
from intone.models.onnx_runtime import onnxruntime

pytestmark = pytest.mark.slow

SAMPLE_RATE = 48_000
TIMEOUT_SECONDS = 120


@pytest.fixture(scope="module")
def turn_samples():
    from scipy.signal import resample_poly

    parts = [load_sentence(), make_silence(0.6), load_sentence(1), make_silence(0.2)]
    return (resample_poly(np.concatenate(parts), 3, 1) * 20_000).astype("<i2")


@pytest.fixture(scope="module")
def turn_chunks(turn_samples):
    return [chunk.tobytes() for chunk in iter_chunks(turn_samples, [SAMPLE_RATE // 50])]


@pytest.fixture(autouse=True)
def forbid_inference_on_event_loop(recognizer, monkeypatch):
    run_session = onnxruntime.InferenceSession.run
    blocked_loops = []

    def record_and_run(*arguments):
        if loop := asyncio._get_running_loop():
            blocked_loops.append(loop)
        return run_session(*arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", record_and_run)
    yield
    assert not blocked_loops


def run_with_timeout(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, TIMEOUT_SECONDS))


def test_pipecat_processor_forwards_audio_and_emits_one_result_per_turn(
    recognizer, turn_samples, turn_chunks
):
    from pipecat.frames.frames import InputAudioRawFrame, UserStoppedSpeakingFrame
    from pipecat.tests.utils import run_test

    from examples.pipecat_emotion import EmotionFrame, EmotionProcessor

    def make_turn_frames():
        audio_frames = [InputAudioRawFrame(chunk, SAMPLE_RATE, 1) for chunk in turn_chunks]
        return [*audio_frames, UserStoppedSpeakingFrame()]

    # The second of the three turns is empty.
    input_frames = [*make_turn_frames(), UserStoppedSpeakingFrame(), *make_turn_frames()]
    output_frames, _ = run_with_timeout(
        run_test(EmotionProcessor(recognizer), frames_to_send=input_frames, start_timeout=60)
    )
    assert [frame for frame in output_frames if not isinstance(frame, EmotionFrame)] == input_frames
    results = [frame.result for frame in output_frames if isinstance(frame, EmotionFrame)]
    assert [result.id for result in results] == [0, 1]
    expected_scores = recognizer.predict(turn_samples, SAMPLE_RATE).scores
    for result in results:
        assert result.scores == pytest.approx(expected_scores, abs=1e-4)


def test_pipecat_emotion_precedes_the_reply_and_excludes_muted_speech(
    recognizer, turn_samples, turn_chunks
):
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineParams
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import (
        LLMUserAggregator,
        LLMUserAggregatorParams,
    )
    from pipecat.tests.utils import run_test
    from pipecat.turns.user_mute import AlwaysUserMuteStrategy

    from examples.pipecat_emotion import EmotionFrame, EmotionProcessor

    def make_audio_frames(chunks):
        return [frames.InputAudioRawFrame(chunk, SAMPLE_RATE, 1) for chunk in chunks]

    async def run_pipeline():
        parameters = LLMUserAggregatorParams(user_mute_strategies=[AlwaysUserMuteStrategy()])
        aggregator = LLMUserAggregator(LLMContext(), params=parameters)
        input_frames = [
            frames.BotStartedSpeakingFrame(),
            *make_audio_frames(turn_chunks[:100]),
            frames.BotStoppedSpeakingFrame(),
            frames.VADUserStartedSpeakingFrame(),
            *make_audio_frames(turn_chunks),
            frames.VADUserStoppedSpeakingFrame(),
        ]

        @aggregator.event_handler("on_user_turn_started")
        async def send_transcript(*_):
            transcript = frames.TranscriptionFrame("where is my order", "user", "", finalized=True)
            await aggregator.queue_frame(transcript)

        @aggregator.event_handler("on_user_turn_stopped")
        async def end_pipeline(*_):
            await aggregator.push_frame(frames.EndWorkerFrame())

        return await run_test(
            Pipeline([aggregator, EmotionProcessor(recognizer)]),
            frames_to_send=input_frames,
            pipeline_params=PipelineParams(audio_in_sample_rate=SAMPLE_RATE),
            send_end_frame=False,
            start_timeout=60,
        )

    output_frames, _ = run_with_timeout(run_pipeline())
    emotion_frame, context_frame = (
        frame for frame in output_frames if isinstance(frame, EmotionFrame | frames.LLMContextFrame)
    )
    assert context_frame.context.messages[-1]["content"] == "where is my order"
    expected_scores = recognizer.predict(turn_samples, SAMPLE_RATE).scores
    assert emotion_frame.result.scores == pytest.approx(expected_scores, abs=1e-4)


def test_livekit_agent_adds_the_emotion_to_a_single_prompt(
    recognizer, turn_samples, turn_chunks, monkeypatch
):
    from livekit.agents import AgentSession

    from examples.livekit_emotion import EmotionAgent
    from helpers.livekit_fakes import FakeLanguageModel, FakeMicrophone, FakeSpeechToText

    # Without these variables, the session's default VAD and turn detector run locally.
    for name in [name for name in os.environ if name.startswith("LIVEKIT_")]:
        monkeypatch.delenv(name)

    async def capture_prompts():
        language_model = FakeLanguageModel()
        speech_to_text = FakeSpeechToText("where is my order", len(turn_samples))
        async with AgentSession(stt=speech_to_text, llm=language_model) as session:
            turn_committed = asyncio.Event()
            session.on(
                "conversation_item_added",
                lambda event: getattr(event.item, "role", None) == "user" and turn_committed.set(),
            )
            silence = 100 * [bytes(len(turn_chunks[0]))]
            session.input.audio = FakeMicrophone(turn_chunks + silence, SAMPLE_RATE)
            await session.start(EmotionAgent(recognizer, instructions="Help."), record=False)
            await turn_committed.wait()
            await session.wait_for_idle()
        return language_model.prompts

    (prompt,) = run_with_timeout(capture_prompts())
    expected_emotion = recognizer.predict(turn_samples, SAMPLE_RATE).emotion
    assert "where is my order" in prompt
    assert f"The emotion in the user's voice seems to be: {expected_emotion}." in prompt
