"""Movies with a file per frame: in a folder of their own, or picked by a pattern of file names."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.frames import LazyArray
from jointtrack.io.axes import UNKNOWN
from jointtrack.io.picture import PICTURES
from jointtrack.io.source import Positions, Stored
from jointtrack.io.tiff import TIFFS, open_image, stack_images

_FIELD = re.compile(r"(\{t\}|\{c\}|\{name\}|\*)")
_MATCHES = {"{t}": r"(?P<t>\d+)", "*": "[^/]*?", "{c}": "(?P<c>[^/]+?)", "{name}": "(?P<name>[^/]+?)"}
_AGAIN = {"{t}": r"\d+", "{c}": "(?P=c)", "{name}": "(?P=name)"}  # where a field recurs
# As plate imagers write the time: 01d12h30m since the start, or 2024y01m05d_12h30m.
_CLOCK = re.compile(r"(?<![\dm])(?:(\d{4})y(\d\d)m)?(\d+)d_?(\d+)h(\d+)m")
_TIMED = re.compile(r"(?<![a-z])(tp?|time[a-z]*|frame|track|mask|seg)[ _-]?\d", re.IGNORECASE)
_MOST_MISSING = 0.25  # as a share of the files; more holes mean that the numbers count something else


def is_pattern(path: str | Path) -> bool:
    return bool(_FIELD.search(str(path))) and not Path(path).expanduser().exists()


def pattern_name(pattern: Path) -> str:
    """`A1` for `A1_t{t}.tif`, and the folder's name for `t{t}.tif`."""
    stem = re.sub(rf"[ _-]*((?<![a-z])[a-z])?{_FIELD.pattern}", "", pattern.stem, flags=re.IGNORECASE)
    return stem.strip(" _-.") or pattern_name(pattern.absolute().parent)


def open_pattern(pattern: Path, open_file: Callable[[Path], Stored]) -> Positions:
    """`{t}` is the frame number, `{c}` the channel, `{name}` the position, and `*` anything."""
    expression, wildcard = "", ""
    for part in _FIELD.split(pattern.as_posix()):
        recurs = part in _AGAIN and _MATCHES[part] in expression
        expression += _AGAIN[part] if recurs else _MATCHES.get(part, re.escape(part))
        wildcard += "*" if part in _MATCHES else glob.escape(part)
    files = sorted(glob.glob(wildcard), key=_natural)  # noqa: PTH207, it may be absolute
    matches = filter(None, (re.fullmatch(expression, file.replace(os.sep, "/")) for file in files))
    found: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for match in sorted(matches, key=lambda match: int(match.groupdict().get("t", 0))):
        fields = match.groupdict()
        found[fields.get("name", "")][fields.get("c", "")].append(Path(match.string))
    if not found:
        raise InputError(f"No file matches {pattern}. In a pattern, {{t}} stands for the frame number.")
    return {name: partial(_open_channels, found[name], open_file) for name in sorted(found, key=_natural)}


def open_series(files: Sequence[Path], open_file: Callable[[Path], Stored]) -> Stored:
    """The files of one evenly numbered series, in order, as frames. A missing number gives a black frame."""
    if len(files) == 1:
        return open_file(files[0])
    files, strays = _without_strays(files)
    middle = files[len(files) // 2]
    if middle.suffix.lower() not in (*TIFFS, *PICTURES):
        open_file(middle)  # which may know better what is wrong
        raise InputError(f"{middle} cannot be one frame of a series. Export the frames as TIFF or PNG.")
    image = open_image(middle)
    if "T" in image.axes:
        raise InputError(
            f"{middle} is a movie of its own, not a frame. Give that file instead of its folder, "
            f"or all of them as '{middle.parent}/{{name}}{middle.suffix}'."
        )
    frames, digits = _by_number(files)
    notes = []
    if strays:
        notes.append(f"{middle.parent}: left out {_some(strays)}, not named like the frames.")
    is_timed = _TIMED.search(middle.stem) or _CLOCK.search(middle.stem)
    if {"Z", UNKNOWN} & set(image.axes) and not is_timed:
        notes.append(
            f"Each file like {middle} is taken for one frame, and its pages for z. If each is a movie, "
            f"give them as '{middle.parent}/{{name}}{middle.suffix}'."
        )
    if missing := [number for number, file in enumerate(frames) if file is None]:
        notes.append(
            f"{middle.parent} lacks {len(missing)} frame(s), the first after {files[missing[0] - 1].name}. "
            "They count as empty, and tracks cross up to max_gap of them in a row."
        )
    array = LazyArray(
        (len(frames), *image.array.shape),
        image.array.dtype,
        lambda part: stack_images([frames[number] for number in part], middle),
    )
    return replace(
        image, array=array, axes="T" + image.axes, digits=digits, files=files, frame_files=frames, notes=notes
    )


def _open_channels(found: dict[str, list[Path]], open_file: Callable[[Path], Stored]) -> Stored:
    files = {c: found[c] for c in sorted(found, key=_natural)}
    first, *others = channels = [open_series(own, open_file) for own in files.values()]
    if not others:
        return first
    if len({(channel.array.shape, channel.axes) for channel in channels}) > 1 or "C" in first.axes:
        shapes = ", ".join(f"{name}: {one.array.shape}" for name, one in zip(files, channels, strict=True))
        raise InputError(
            f"Files like {first.files[0]} are no channels of one movie ({shapes}). Name one for {{c}}."
        )
    array = LazyArray(
        (first.array.shape[0], len(channels), *first.array.shape[1:]),
        np.result_type(*(channel.array.dtype for channel in channels)),
        lambda part: np.stack([one.array[part.start : part.stop : part.step] for one in channels], axis=1),
    )
    return replace(
        first,
        array=array,
        axes=f"{first.axes[0]}C{first.axes[1:]}",
        channels=list(files),
        channels_in_names=True,
        files=[file for channel in channels for file in channel.files],
        notes=[note for channel in channels for note in channel.notes],
    )


def _natural(text: str) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", text))]


def _some(files: Sequence[Path]) -> str:
    return ", ".join(file.name for file in files[:3])


def _words(file: Path) -> tuple[str, ...]:
    return tuple(re.split(r"\d+", file.stem))


def _numbers(file: Path) -> list[str]:
    return re.findall(r"\d+", f"{file.parent}/{_CLOCK.sub(_minutes, file.stem)}")


def _minutes(clock: re.Match[str]) -> str:
    year, month, day, hour, minute = map(int, clock.groups(0))
    days = date(year, month, day).toordinal() if year else day
    return str((days * 24 + hour) * 60 + minute)


def _without_strays(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """A stray, such as an overview, has a name that no other file's is like."""
    counts = Counter(map(_words, files))
    usual, most = counts.most_common(1)[0]
    strays = [file for file in files if _words(file) != usual]
    if strays and (len(strays) >= len(counts) or most <= 2 * len(strays)):
        raise _mixed(list({_words(file): file for file in reversed(files)}.values())[::-1])
    return [file for file in files if _words(file) == usual], strays


def _by_number(files: Sequence[Path]) -> tuple[list[Path | None], int]:
    """A file or None per frame, and the width of the running number."""
    fields = zip(*map(_numbers, files), strict=False)
    # A number that starts again, as the hour does at midnight, must not reorder the files.
    counter = next((values for values in fields if all(a < b for a, b in pairwise(map(int, values)))), None)
    if counter is None:
        raise _mixed(files)
    numbered = list(zip(map(int, counter), files, strict=True))
    steps = np.diff(np.array([number for number, _ in numbered], object)).astype(float)
    steps = np.rint(steps / np.quantile(steps, 0.5, method="lower"))  # time stamps jitter
    if steps.min() < 1 or (steps - 1).sum() > max(1, _MOST_MISSING * len(files)):
        (_, before), (_, after) = numbered[(worst := int(np.abs(steps - 1).argmax())) : worst + 2]
        raise InputError(
            f"The frames of {before.parent} are not evenly numbered, as between {before.name} and "
            f"{after.name}. Restore the missing ones, or renumber the files."
        )
    frames = dict(zip(np.cumsum([0, *steps]).astype(int), (file for _, file in numbered), strict=True))
    return [frames.get(number) for number in range(max(frames) + 1)], min(map(len, counter))


def _mixed(examples: Sequence[Path]) -> InputError:
    return InputError(
        f"{examples[0].parent} mixes several series, such as channels, positions or masks "
        f"({_some(examples)}), or has no running number. Number the files, or pick some by a pattern, in "
        "which {t} is the frame number, {c} the channel and {name} the position: "
        "'FOLDER/{name}_t{t}_{c}.tif'."
    )
