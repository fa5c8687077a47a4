"""Things that a model file or a config names, such as networks and features."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from jointtrack.core.errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """Names of one kind. Another package adds its own under the entry point group `jointtrack.<kind>`."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._known: dict[str, T] = {}

    def add(self, name: str) -> Callable[[T], T]:
        return lambda item: self._known.setdefault(name, item)

    def __getitem__(self, name: str) -> T:
        if name not in self._known:
            installed = entry_points(group=f"jointtrack.{self.kind}")
            if name not in installed.names:
                choices = ", ".join(sorted({*self._known, *installed.names}))
                raise InputError(f"'{name}' is not among the {self.kind.replace('_', ' ')}: {choices}.")
            self._known[name] = installed[name].load()
        return self._known[name]
