"""Fake audio input, speech-to-text and language model for a real LiveKit AgentSession."""

import asyncio

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, llm, stt
from livekit.agents.voice.io import AudioInput


class FakeMicrophone(AudioInput):
    """Yields `chunks` of mono 16-bit PCM, then blocks forever."""

    def __init__(self, chunks, sample_rate):
        super().__init__(label="test")
        self._chunks = iter(chunks)
        self._sample_rate = sample_rate

    async def __anext__(self):
        await asyncio.sleep(0)
        chunk = next(self._chunks, None)
        if chunk is None:
            await asyncio.Event().wait()
        return rtc.AudioFrame(chunk, self._sample_rate, 1, len(chunk) // 2)


class FakeSpeechToText(stt.STT):
    """Emits `text` and ends the turn once it has received `sample_count` samples."""

    def __init__(self, text, sample_count):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))
        self.text = text
        self.sample_count = sample_count

    async def _recognize_impl(self, *_, **__):
        raise NotImplementedError

    def stream(self, *, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return _FakeRecognizeStream(stt=self, conn_options=conn_options)


class _FakeRecognizeStream(stt.RecognizeStream):
    async def _run(self):
        remaining_samples = self._stt.sample_count
        async for frame in self._input_ch:
            remaining_samples -= getattr(frame, "samples_per_channel", 0)
            if remaining_samples == 0:
                alternatives = [stt.SpeechData("en", self._stt.text, confidence=1)]
                for event in (
                    stt.SpeechEvent(stt.SpeechEventType.START_OF_SPEECH),
                    stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, "", alternatives),
                    stt.SpeechEvent(stt.SpeechEventType.END_OF_SPEECH),
                ):
                    self._event_ch.send_nowait(event)


class FakeLanguageModel(llm.LLM):
    """Appends the messages of each request to `prompts`, and replies with nothing."""

    def __init__(self):
        super().__init__()
        self.prompts = []

    def chat(self, *, chat_ctx, tools=(), conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        self.prompts.append([message.text_content for message in chat_ctx.messages()])
        return _EmptyLLMStream(self, chat_ctx=chat_ctx, tools=tools, conn_options=conn_options)


class _EmptyLLMStream(llm.LLMStream):
    async def _run(self): ...
