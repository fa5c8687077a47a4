"""Movies with a file per frame: in a folder of their own, or picked by a pattern of file names."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.io.source import LazyArray, Positions, Stored
from jointtrack.io.tiff import open_image, stack_images

_FIELD = re.compile(r"(\{t\}|\{c\}|\{name\}|\*)")
_MATCHES = {"{t}": r"\d+", "*": "[^/]*", "{c}": "(?P<c>[^/]+?)", "{name}": "(?P<name>[^/]+?)"}
_ELAPSED = re.compile(r"(?<![\dm])(\d+)d(\d+)h(\d+)m")  # as plate imagers write it: 01d12h30m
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
        repeated = part in ("{c}", "{name}") and _MATCHES[part] in expression
        expression += f"(?P={part[1:-1]})" if repeated else _MATCHES.get(part, re.escape(part))
        wildcard += "*" if part in _MATCHES else glob.escape(part)
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in glob.glob(wildcard):  # noqa: PTH207, it may be absolute
        if match := re.fullmatch(expression, file.replace(os.sep, "/")):
            fields = match.groupdict()
            found[fields.get("name", "")][fields.get("c", "")].append(file)
    if not found:
        raise InputError(f"No file matches {pattern}. In a pattern, {{t}} stands for the frame number.")
    return {name: partial(_open_channels, found[name], open_file) for name in sorted(found, key=_natural)}


def open_series(files: Sequence[Path], open_file: Callable[[Path], Stored]) -> Stored:
    """The files of one evenly numbered series, as frames. A missing number gives a black frame."""
    if len(files) == 1:
        return open_file(files[0])
    files, strays = _without_strays(files)
    middle = files[len(files) // 2]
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
    return replace(image, array=array, axes="T" + image.axes, digits=digits, files=files, notes=notes)


def _open_channels(found: dict[str, list[str]], open_file: Callable[[Path], Stored]) -> Stored:
    files = {c: [Path(file) for file in sorted(found[c], key=_natural)] for c in sorted(found, key=_natural)}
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
    stem = _ELAPSED.sub(lambda t: f"{(int(t[1]) * 24 + int(t[2])) * 60 + int(t[3])}", file.stem)
    return re.findall(r"\d+", f"{file.parent}/{stem}")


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
    counter = next((values for values in fields if len(set(map(int, values))) == len(files)), None)
    if counter is None:
        raise _mixed(files)
    numbered = sorted(zip(map(int, counter), files, strict=True))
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
        f"({_some(examples)}). Pick one by a pattern, in which {{t}} is the frame number, {{c}} the channel "
        "and {name} the position: 'FOLDER/{name}_t{t}_{c}.tif'."
    )
