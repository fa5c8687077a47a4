"""The error that users see."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line: the cause and the cure."""
