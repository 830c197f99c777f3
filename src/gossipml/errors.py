"""The failures that users are told about in one sentence."""


class InputError(ValueError):
    """Bad data, settings or set-up. Every rank raises it, and the command exits with status 2."""


class DivergenceError(InputError):
    """The computation ran away or did not settle. The message names the setting to change."""


class PeerError(RuntimeError):
    """Another rank failed, so this one cannot go on."""
