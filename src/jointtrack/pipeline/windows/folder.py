"""Where finished windows lie: in OUTPUT.checkpoints until the result is whole, as those of training do."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_DIGITS = 20


def _checkpoints(output: str) -> Path:
    return Path(f"{os.path.realpath(Path(output).expanduser())}.checkpoints")


def windows_folder(output: str, fingerprint: str) -> Path:
    return _checkpoints(output) / f"{fingerprint[:_DIGITS]}.windows"


def forget_windows(output: str) -> None:
    """Those of runs with other settings go too."""
    for folder in _checkpoints(output).glob("[0-9a-f]" * _DIGITS + ".windows"):
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        _checkpoints(output).rmdir()
