"""The exception hierarchy. The CLI prints these errors' messages without a traceback."""


class IntoneError(Exception):
    """Base class of all exceptions that Intone raises deliberately."""


class AudioError(IntoneError):
    """A recording cannot be decoded or used.

    Args:
        cause: Description of the problem.
        source: Name of the recording, which is prefixed to the message.

    Attributes:
        cause: The message without the recording's name.
        source: The recording's name, or None.
    """

    def __init__(self, cause: str, source: str | None = None) -> None:
        super().__init__(f"{source}: {cause}" if source else cause)
        self.cause = cause
        self.source = source


class TooLongError(AudioError):
    """A recording exceeds the maximum duration."""


class CorpusError(IntoneError):
    """A corpus or table cannot be read, or cannot be split as requested."""


class UsageError(IntoneError):
    """An argument or option is invalid. The CLI exits with status 2."""


class ModelError(UsageError):
    """A model cannot be found or loaded."""


class RecipeError(UsageError):
    """A training recipe or one of its settings is invalid."""
