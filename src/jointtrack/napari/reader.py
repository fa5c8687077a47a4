"""Opening a result folder that is dropped on napari. This runs for any folder, so it imports little."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jointtrack.io.folder import RECORD


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    folder = Path(path).absolute() if isinstance(path, str) else None
    folder = folder.parent if folder and folder.name == RECORD else folder
    if not folder or not ((folder / RECORD).is_file() and (folder / "tracks.csv").is_file()):
        return None

    def read(_: str) -> list[Any]:
        from jointtrack.napari.session import Session

        return Session(folder).layers()

    return read
