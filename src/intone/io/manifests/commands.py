"""Recognition of the shell commands in Kaldi and lhotse manifests. No command is ever run."""

import re

from intone.io.table_errors import TableError

_FILE = r"""(?P<file>"[^"$`]+"|'[^']+'|[^-\s"'|;&<>$`*?()][^\s"'|;&<>$`*?()]*)"""
_SOX_FORMAT = r"(?: -[tbre] ?[\w-]+| -c ?1)*"
_FFMPEG_FLAGS = r"(?: -(?:nostdin|hide_banner|vn|y)| -(?:v|loglevel|threads) \w+)*"
_FFMPEG_FORMAT = r"(?: -(?:ar|ab|f|acodec|c:a|threads) \w+| -ac 1| -vn)*"
_FFMPEG_CHANNEL = r"(?: -map_channel 0\.0\.(?P<channel_index>\d\d?))?"  # As lhotse exports it.
# These only convert one file to WAV, so decoding that file gives the same audio.
_CONVERSION_PATTERNS = [
    re.compile(rf"(?:[\w./$-]*/)?{pattern}")
    for pattern in (
        rf"cat {_FILE}",
        rf"flac(?: -[cds]+| --(?:decode|stdout|silent))+ {_FILE}",
        rf"sph2pipe(?: -f \w+| -p| -c (?P<channel_number>[12]))* {_FILE}",
        rf"sox(?: -t (?:wav|flac|mp3|ogg|sph))? {_FILE}{_SOX_FORMAT} -",
        rf"ffmpeg{_FFMPEG_FLAGS} -i {_FILE}{_FFMPEG_FORMAT}{_FFMPEG_CHANNEL}"
        rf"{_FFMPEG_FORMAT} (?:-|pipe:1)",
    )
]
_MAX_PREVIEW_CHARACTERS = 200


def parse_conversion_command(command: str) -> tuple[str, int | None]:
    """Return the file that a format conversion reads, and the channel index that it selects.

    Raises:
        TableError: If `command` does anything else, such as trimming or speed perturbation.
    """
    command = " ".join(command.strip().removesuffix("|").split())
    for pattern in _CONVERSION_PATTERNS:
        if match := pattern.fullmatch(command):
            path = match["file"].strip("\"'")
            if channel_number := match.groupdict().get("channel_number"):
                return path, int(channel_number) - 1
            channel_index = match.groupdict().get("channel_index")
            return path, int(channel_index) if channel_index else None
    raise TableError(
        f"the audio is the output of the command {command[:_MAX_PREVIEW_CHARACTERS]!r}, and "
        "commands are not run; write the audio to a file and use its path"
    )
