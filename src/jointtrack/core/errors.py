"""The error that users see."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line: the cause and the cure."""


class DimensionError(InputError):
    """A model is for another number of dimensions. It does not know which file it came from."""


@contextmanager
def naming(model: object) -> Iterator[None]:
    """Puts the model's file, if it is one, before a `DimensionError`."""
    try:
        yield
    except DimensionError as error:
        if not isinstance(model, str | os.PathLike):
            raise
        raise InputError(f"{model}: {error}") from error
