"""A LiveKit agent that passes the emotion of each user turn to its language model.

    recognizer = intone.load("commercial")  # once, in the worker's prewarm function
    await session.start(EmotionAgent(recognizer, instructions="..."), room=ctx.room)

The session must use speech-to-text, because the agent reads the audio in `stt_node`. The emotion
is added in `llm_node`: changing the context in `on_user_turn_completed` would discard the reply
that LiveKit generates preemptively, and so call the language model twice.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from livekit import rtc
from livekit.agents import Agent, ChatContext, ChatMessage, ModelSettings, llm

import intone


class EmotionAgent(Agent):
    def __init__(self, recognizer: intone.Recognizer, **options) -> None:
        super().__init__(**options)
        self._recognizer = recognizer
        self._stream: intone.Stream | None = None
        # A single thread keeps the Stream calls ordered and off the event loop.
        self._executor = ThreadPoolExecutor(1)
        # Duration-weighted sums. Preemptive generation can score one turn in several parts.
        self._turn_scores = Counter[str]()
        self._is_turn_complete = False

    def stt_node(self, audio: AsyncIterable[rtc.AudioFrame], model_settings: ModelSettings):
        return Agent.default.stt_node(self, self._forward_audio(audio), model_settings)

    async def llm_node(
        self, chat_ctx: ChatContext, tools: list[llm.Tool], model_settings: ModelSettings
    ):
        if emotion := await asyncio.wrap_future(self._executor.submit(self._update_emotion)):
            chat_ctx = chat_ctx.copy()
            note = f"The emotion in the user's voice seems to be: {emotion}."
            chat_ctx.add_message(role="system", content=note)
        return Agent.default.llm_node(self, chat_ctx, tools, model_settings)

    async def on_user_turn_completed(self, turn_ctx: ChatContext, new_message: ChatMessage) -> None:
        self._executor.submit(self._complete_turn)

    async def _forward_audio(
        self, audio: AsyncIterable[rtc.AudioFrame]
    ) -> AsyncIterator[rtc.AudioFrame]:
        async for frame in audio:
            if self._stream is None:
                self._stream = self._recognizer.stream(
                    frame.sample_rate, channels=frame.num_channels, turns=True
                )
            self._executor.submit(self._stream.push, frame.data.tobytes())
            yield frame

    def _update_emotion(self) -> str | None:
        """Score the new speech, and return the emotion of the latest turn that has any."""
        for event in self._stream.end_turn() if self._stream else []:
            if isinstance(event, intone.Event) and event.final:
                if self._is_turn_complete:
                    self._turn_scores.clear()
                    self._is_turn_complete = False
                self._turn_scores.update(
                    {label: event.duration * score for label, score in event.scores.items()}
                )
        return max(self._turn_scores, key=self._turn_scores.__getitem__, default=None)

    def _complete_turn(self) -> None:
        self._update_emotion()
        self._is_turn_complete = True
