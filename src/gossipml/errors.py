"""The failures that users are told about in one sentence, and the exit statuses."""

FAILED, BAD_INPUT, ROWS_LOST, STOPPED, INTERRUPTED = 1, 2, 3, 75, 130


class InputError(ValueError):
    """Bad data, settings or set-up. Every rank raises it, and the command exits with status 2."""


class DivergenceError(InputError):
    """The computation ran away or did not settle. The message names the setting to change."""


class Stopped(BaseException):
    """A signal asked the job to save its state and end."""


class PeerError(RuntimeError):
    """Another rank failed, so this one cannot go on."""
