"""Reads live PCM from standard input or a microphone."""

import logging
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

from intone.audio.signatures import has_container_signature
from intone.errors import AudioError, UsageError
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)

MICROPHONE_ENCODING = "s16le"

_MICROPHONE_BLOCK_SECONDS = 0.05
_STDIN_READ_BYTES = 2**16


def is_stdin_redirected() -> bool:
    """Return whether standard input is a pipe or a file, rather than a terminal or /dev/null."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def iter_stdin_chunks() -> Iterator[bytes]:
    """Yield raw PCM from standard input as soon as it is available.

    Raises:
        AudioError: If the input begins with the header of an audio file.
    """
    chunk = os.read(sys.stdin.fileno(), _STDIN_READ_BYTES)
    if has_container_signature(chunk):
        raise AudioError(
            "standard input contains an audio file, not raw PCM. Use `intone predict FILE`, or: "
            "ffmpeg -i FILE -f s16le -ar 16000 -ac 1 - | intone stream"
        )
    while chunk:
        yield chunk
        chunk = os.read(sys.stdin.fileno(), _STDIN_READ_BYTES)


def open_microphone(
    device_name: str | None, sample_rate: int | None, channel_count: int
) -> tuple[int, Iterator[bytes]]:
    """Open an input device.

    Args:
        device_name: The device's index, or part of its name. None selects the default device.
        sample_rate: The rate in hertz. None selects the device's default rate.
        channel_count: The number of channels to record.

    Returns:
        The sample rate, and an endless iterator of chunks in MICROPHONE_ENCODING.

    Raises:
        UsageError: If the `mic` extra or PortAudio is not installed.
        AudioError: If the device cannot be opened. The iterator raises it if capture fails.
    """
    try:
        with require_extra("mic"):
            import sounddevice
    except OSError as error:
        raise UsageError(
            "microphone input requires PortAudio; on Debian, install libportaudio2"
        ) from error
    try:
        device = _find_input_device(sounddevice, device_name) if device_name else None
        rate = sample_rate or round(
            sounddevice.query_devices(device, "input")["default_samplerate"]
        )
        input_stream = sounddevice.RawInputStream(
            rate, device=device, channels=channel_count, dtype="int16"
        )
    except (sounddevice.PortAudioError, ValueError) as error:
        raise AudioError(f"no usable microphone was found ({error})") from error
    block_frames = round(_MICROPHONE_BLOCK_SECONDS * rate)

    def iter_chunks() -> Iterator[bytes]:
        try:
            with input_stream:
                while True:
                    chunk, has_overflowed = input_stream.read(block_frames)
                    if has_overflowed:
                        logger.warning("microphone buffer overflow: some audio was dropped")
                    yield bytes(chunk)
        except sounddevice.PortAudioError as error:
            raise AudioError(f"microphone capture failed ({error})") from error

    return rate, iter_chunks()


def _find_input_device(sounddevice: ModuleType, query: str) -> int:
    """Return the index of the input device that `query` identifies.

    Windows lists each microphone once per host API, which sounddevice's own search reports as
    ambiguous. Only one host API's matches compete here: the default's, if it has any.

    Raises:
        ValueError: If no device matches, or several of one host API do.
    """
    if query.isdecimal():
        return int(query)
    host_apis = sounddevice.query_hostapis()
    devices = [device for device in sounddevice.query_devices() if device["max_input_channels"]]

    def get_full_name(device: Mapping[str, Any]) -> str:
        return f"{device['name']}, {host_apis[device['hostapi']]['name']}"

    def format_devices(devices: Iterable[Mapping[str, Any]]) -> str:
        return "; ".join(f"{device['index']}: {get_full_name(device)}" for device in devices)

    pattern = re.compile(".*".join(map(re.escape, query.split())), re.IGNORECASE)
    matches = [device for device in devices if pattern.search(get_full_name(device))]
    if not matches:
        raise ValueError(
            f"{query!r} matches none of the inputs: {format_devices(devices) or 'none'}"
        )
    exact_matches = [
        device
        for device in matches
        if query.lower() in (device["name"].lower(), get_full_name(device).lower())
    ]
    matches = exact_matches or matches
    host_api_indices = [device["hostapi"] for device in matches]
    default_index = sounddevice.default.hostapi
    host_api_index = default_index if default_index in host_api_indices else host_api_indices[0]
    matches = [device for device in matches if device["hostapi"] == host_api_index]
    if len(matches) > 1:
        raise ValueError(f"{query!r} matches several inputs: {format_devices(matches)}")
    return matches[0]["index"]
