"""`Recognizer`: composes VAD, scoring, diarization and transcription for a loaded model."""

from intone.recognizer.interface import Recognizer

__all__ = ["Recognizer"]
