"""What both widgets are made of."""

from collections.abc import Iterator
from contextlib import contextmanager

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSpinBox

from jointtrack.core.errors import InputError


def number_box(prefix: str, suffix: str, most: int, value: int) -> QSpinBox:
    box = QSpinBox()
    box.setPrefix(prefix)
    box.setSuffix(suffix)
    box.setRange(0, most)
    box.setValue(value)
    return box


class Status(QLabel):
    """The line in which a widget speaks. Plain text, since it may hold names of the user's."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.setText(str(error))
        except OSError as error:
            self.setText(f"{error.filename} cannot be written: {error.strerror}. Work in a folder that can.")
