"""Composing the config from conf/, and checking it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ConfigDict, TypeAdapter, ValidationError

from jointtrack.core.errors import InputError
from jointtrack.core.paths import CONF

Schema = TypeVar("Schema")

_WHERE = "The command's --help shows the options."
_UNITS = {
    "frame_interval": "seconds",
    "pixel_size": "µm",
    **dict.fromkeys(("border", "cell_diameter", "max_step"), "pixels"),
    **dict.fromkeys(("max_gap", "window"), "frames"),
}
_FROM_RESOLVER = "InputError raised while resolving interpolation: "


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's errors into one line."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise InputError(
            f"{group}={name} is unknown. Choose from {', '.join(error.options or [])}."
        ) from error
    except OverrideParseException as error:
        raise InputError(
            f"Cannot read '{error.override}'. Write key=value, and quote odd characters: \"key='a (b)'\"."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        reason = str(error).strip().splitlines()[0].removeprefix(_FROM_RESOLVER)
        if reason.startswith("Ambiguous value"):
            reason += ". Write a decimal as 0.5 and a list as [1,2], and quote text with a comma twice."
        unknown = re.match(r"Could not override '(.*)'", reason)
        raise InputError(f"Unknown option {unknown[1]}. {_WHERE}" if unknown else reason) from error


def parse(options: Sequence[str]) -> dict[str, Any]:
    """Options that have no config, read with the same grammar as those that have."""
    with explained():
        overrides = OverridesParser.create().parse_overrides(list(options))
    return {override.key_or_group: override.value() for override in overrides}


@cache
def _composed(name: str, overrides: tuple[str, ...]) -> Any:
    """Hydra takes longer over this than the tracker over a short movie."""
    # The caller may be a Hydra application itself.
    hydra = GlobalHydra.instance()
    theirs, hydra.hydra = hydra.hydra, None
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return hydra_compose(name, list(overrides))
    finally:
        GlobalHydra.instance().hydra = theirs


def compose(
    name: str, overrides: Sequence[str] = (), values: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """conf/`name`.yaml with overrides in Hydra's grammar, and then values, which are taken literally.

    A value may choose from a group (`detector="unet"`), or be nested in a dictionary or a dotted key.
    """
    values = dict(values or {})
    groups = [key for key, value in values.items() if isinstance(value, str) and (CONF / key).is_dir()]
    with explained():
        composed = _composed(name, (*(f"{group}={values.pop(group)}" for group in groups), *overrides))
        config: Any = OmegaConf.to_container(composed, resolve=True)
    for key, value in values.items():
        _assign(config, key, value)
    return config


def _assign(config: dict[str, Any], key: str, value: Any) -> None:
    head, _, rest = key.partition(".")
    if isinstance(config.get(head), dict) and (rest or isinstance(value, Mapping)):
        for inner, item in ({rest: value} if rest else value).items():
            _assign(config[head], inner, item)
    elif isinstance(value, np.generic | np.ndarray):
        config[key] = value.tolist()
    else:
        config[key] = os.fspath(value) if isinstance(value, os.PathLike) else value


@cache
def _checker(schema: Any) -> TypeAdapter:
    return TypeAdapter(list[schema], config=ConfigDict(extra="forbid"))


def check(schema: type[Schema], config: Mapping[str, Any]) -> Schema:
    """The config as typed settings."""
    try:
        return _checker(schema).validate_python([config])[0]  # type: ignore[arg-type]
    except ValidationError as errors:
        error = errors.errors()[0]
        option = ".".join(part for part in error["loc"] if isinstance(part, str) and part.isidentifier())
        if error["type"] == "unexpected_keyword_argument":
            raise InputError(f"Unknown option {option}. {_WHERE}") from errors
        if error["type"] == "missing":
            raise InputError(f"The option {option} cannot be removed. Give it a value.") from errors
        if error["type"] == "string_type":
            example = "['02']" if isinstance(error["loc"][-1], int) else "'2024_01_05'"
            raise InputError(
                f"{option} must be text, but was read as {error['input']!r}. "
                f'Quote it twice, as in "{option}={example}".'
            ) from errors
        unit = _UNITS.get(option.removeprefix("data."))
        cure = f" Give a plain number of {unit}." if unit else ""
        raise InputError(f"{option}={error['input']!r} is not allowed. {error['msg']}.{cure}") from errors
