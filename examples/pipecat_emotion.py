"""A Pipecat processor that predicts the emotion of each user turn.

    recognizer = intone.load("commercial")  # once, before the event loop starts
    Pipeline([transport.input(), stt, user_aggregator, EmotionProcessor(recognizer), llm, ...])

It pushes one EmotionFrame downstream for every turn that contains speech, ahead of the
LLMContextFrame that starts the reply. It must follow the user aggregator, which creates that frame
and drops the audio of a muted user.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pipecat.frames.frames import (
    Frame,
    InputAudioRawFrame,
    LLMContextFrame,
    SystemFrame,
    UserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

import intone


@dataclass
class EmotionFrame(SystemFrame):  # unlike a DataFrame, it is not dropped on an interruption
    result: intone.Event


class EmotionProcessor(FrameProcessor):
    def __init__(self, recognizer: intone.Recognizer) -> None:
        super().__init__()
        self._recognizer = recognizer
        self._stream: intone.Stream | None = None
        # A single thread keeps the Stream calls ordered and off the event loop.
        self._executor = ThreadPoolExecutor(1)
        # Pipecat processes system frames and other frames concurrently.
        self._end_turn_lock = asyncio.Lock()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            if self._stream is None:
                self._stream = self._recognizer.stream(
                    frame.sample_rate, channels=frame.num_channels, turns=True
                )
            self._executor.submit(self._stream.push, frame.audio)
        elif isinstance(frame, LLMContextFrame | UserStoppedSpeakingFrame) and self._stream:
            # Either frame can arrive first. The second finds an empty turn, which has no event.
            async with self._end_turn_lock:
                events = await asyncio.wrap_future(self._executor.submit(self._stream.end_turn))
                for event in events:
                    if isinstance(event, intone.Event) and event.final:
                        await self.push_frame(EmotionFrame(event))
        await self.push_frame(frame, direction)
