"""Decoding of files, buffers and arrays to 16 kHz float32 samples."""

from intone.audio.arrays import ArrayResampler, AudioArray, to_channels_first, to_raw_bytes
from intone.audio.blocks import Block, Gap, count_channels, count_samples
from intone.audio.channels import Downmixer, downmix, select_channel
from intone.audio.decode import AudioFile, read_audio
from intone.audio.discovery import AUDIO_SUFFIXES, expand_paths, find_audio_files
from intone.audio.pcm import PcmFormat
from intone.audio.recording import Recording
from intone.audio.samples import SAMPLE_RATE, Samples, normalize_level
from intone.audio.slicing import extract_spans
from intone.audio.sources import AudioInput, open_recording
from intone.audio.stdin import STDIN_PATH

__all__ = [
    "AUDIO_SUFFIXES",
    "SAMPLE_RATE",
    "STDIN_PATH",
    "ArrayResampler",
    "AudioArray",
    "AudioFile",
    "AudioInput",
    "Block",
    "Downmixer",
    "Gap",
    "PcmFormat",
    "Recording",
    "Samples",
    "count_channels",
    "count_samples",
    "downmix",
    "expand_paths",
    "extract_spans",
    "find_audio_files",
    "normalize_level",
    "open_recording",
    "read_audio",
    "select_channel",
    "to_channels_first",
    "to_raw_bytes",
]
