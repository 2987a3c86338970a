"""The errors that a user is meant to read."""


class InputError(Exception):
    """The input cannot be used. The text is one sentence that names the layer and the cause."""


class CancelledError(Exception):
    """The user asked to stop."""
