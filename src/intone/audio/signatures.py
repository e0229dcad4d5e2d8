"""Distinguishes encoded audio files from headerless PCM, without decoding them."""

import re

SIGNATURE_BYTES = 200  # enough for the start of the second packet of a transport stream

# Each has at least 32 fixed bits, so that raw samples practically never match.
_SIGNATURE_PATTERNS = (
    rb"RIFF|RIFX|RF64|BW64",  # WAV and AVI
    rb"riff\x2e\x91\xcf\x11",  # Wave64
    rb"fLaC",
    rb"OggS",
    rb"ID3[\x02-\x04]",  # MP3
    rb"FORM",  # AIFF
    rb"\x1aE\xdf\xa3",  # Matroska and WebM
    rb".{4}(?:ftyp|moov|mdat|wide)",  # MP4 and QuickTime
    rb"caff",
    rb"\.snd",  # AU
    rb"NIST_1A",  # SPHERE
    rb"#!AMR",
    rb"0&\xb2u\x8ef\xcf\x11",  # ASF
    rb"wvpk|MAC |TTA1",  # WavPack, Monkey's Audio and True Audio
    rb"Creative Voice",
    rb"FLV\x01",
    rb"G@[\x00\x11].{185}G|.{4}G@[\x00\x11].{189}G",  # MPEG-TS, with 188- or 192-byte packets
)
_SIGNATURE_PATTERN = re.compile(b"|".join(_SIGNATURE_PATTERNS), re.DOTALL)
# These formats need no file header, and their sync words also occur in raw samples: mu-law
# silence starts like an MP3 frame.
_HEADERLESS_CODEC_EXTENSIONS = "mp3 mp2 aac ac3 eac3 gsm ts mts m2ts mpg mpeg"
_HEADERLESS_CODEC_SUFFIXES = tuple(f".{name}" for name in _HEADERLESS_CODEC_EXTENSIONS.split())


def has_container_signature(content: bytes) -> bool:
    """Return whether `content` starts with the magic bytes of an audio or video container."""
    return _SIGNATURE_PATTERN.match(content) is not None


def is_encoded_file(header: bytes, name: str) -> bool:
    """Return whether a file's first SIGNATURE_BYTES or its suffix rule out raw PCM."""
    return has_container_signature(header) or name.lower().endswith(_HEADERLESS_CODEC_SUFFIXES)
