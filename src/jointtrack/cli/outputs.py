"""Where several results go side by side."""

from pathlib import Path

from jointtrack.core.errors import InputError
from jointtrack.io.folder import RECORD


def folder_for_several(output: str) -> Path:
    """Never a result, which could not be replaced once it held other files."""
    folder = Path(output).expanduser()
    if (folder / RECORD).exists():
        raise InputError(f"{output} holds the result of a single run. Name a new folder for several.")
    return folder
