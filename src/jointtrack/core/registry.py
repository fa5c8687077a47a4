"""Things that a model file or a config names, such as networks and features."""

from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules
from typing import Generic, TypeVar

from jointtrack.core.errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """Names of one kind. They are added by any file in the package `home`, or by another package's entry
    points in the group `jointtrack.<kind>`.
    """

    def __init__(self, kind: str, home: str) -> None:
        self.kind, self.home = kind, home
        self._known: dict[str, T] = {}

    def add(self, name: str) -> Callable[[T], T]:
        return lambda item: self._known.setdefault(name, item)

    def __getitem__(self, name: str) -> T:
        if name not in self._known:
            for file in iter_modules(import_module(self.home).__path__, f"{self.home}."):
                import_module(file.name)
        if name not in self._known:
            self._known[name] = self._installed(name)
        return self._known[name]

    def _installed(self, name: str) -> T:
        installed = entry_points(group=f"jointtrack.{self.kind}")
        if name not in installed.names:
            choices = ", ".join(sorted({*self._known, *installed.names})) or "there are none"
            raise InputError(
                f"'{name}' is not among the {self.kind}: {choices}. "
                "Correct the name, or install the package that adds it."
            )
        return installed[name].load()
