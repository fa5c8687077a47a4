"""Each page's `sh` and `python` blocks run in this process, in order, in one folder of tiny files.

A block fenced as `csv NAME` is written to that file first. `RULES` says what is done with each shell command;
one that matches no rule fails.
"""

import ast
import glob
import logging
import re
import runpy
import shlex
import shutil
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from jointtrack import api
from jointtrack.cli import command, scripts
from jointtrack.config import compose
from jointtrack.simulate.scenes import SCENES

ROOT = Path(__file__).parents[2]
LANGUAGES = {"sh", "python", "csv", "text", "py", "toml"}  # tests/test_extensions.py runs the last two
# Training's options are cut to these values, where a system has them and they are set.
BRIEF = {
    **{"learner.steps": 1, "learner.logistic_steps": 2, "learner.start.iterations": 1},
    **{"detector.options.trees": 2, "shape.inference.sweeps": 2},
    **{"data.snr": [7], "data.density": ["high"], "data.frames": 16, "data.side": 64},
}
SMALL_MOVIE = ["frames=16", "shape=[80,80]"]
ELSEWHERE = re.compile(
    r"hydra/launcher=\w+|trainer=ddp"
)  # tests/test_sweeps.py and training/test_servers.py run these


def run_jointtrack(words):
    is_sized = words[1] == "simulate" and words[2] not in SCENES
    command.main(words[1:] + SMALL_MOVIE * is_sized)


def run_script(words):
    """An option that starts other processes is composed, and the command runs without it."""
    name = Path(words[1]).stem
    compose(name, [word for word in words if ELSEWHERE.fullmatch(word)])
    sys.argv = [word for word in words[1:] if not ELSEWHERE.fullmatch(word)]
    scripts.main(getattr(scripts, name))


def compose_study(words):
    """These take minutes at any size, or need data that is not ours."""
    assert compose("train", words[2:])["output"]


def parse_benchmark(words):
    """They need real data and the peers. The script must know each flag."""
    nodes = ast.walk(ast.parse((ROOT / words[1]).read_text(encoding="utf-8")))
    known = {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert {word for word in words if word.startswith("--")} <= known


def check_extras(words):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name for names in re.findall(r"\[(.*?)]", " ".join(words)) for name in names.split(",")} <= set(
        extras
    )


def check_logs(words):
    assert any(Path(words[-1]).rglob("events.out.tfevents.*"))


def check_target(words):
    assert (ROOT / words[-1]).is_file()


def only_parse(words):
    """A new environment, and the tests themselves: .ci/run does both."""


RULES = {
    r"jointtrack ": run_jointtrack,
    r"python train\.py experiment=(bundled|bundled_linking|lungs|cell_shapes|p9) ": compose_study,
    r"python (track|train)\.py": run_script,
    r"python benchmarks/": parse_benchmark,
    r"pip install ": check_extras,
    r"tensorboard --logdir ": check_logs,
    r"cp runs/\S+ src/": check_target,
    r"python3 -m venv |\. \.venv/bin/activate$|python -m pytest": only_parse,
}


def commands(block):
    """The words of each, as a shell would pass them. Variables for the environment are left out."""
    for line in block.replace("\\\n", " ").splitlines():
        for part in line.split(" && "):
            words = shlex.split(re.sub(r"^\s*([A-Z_]+=\S+ )+", "", part), comments=True)
            is_glob = [("*" in word and f" {word}" in part) for word in words]  # not if it is quoted
            words = [
                path
                for word, expands in zip(words, is_glob, strict=True)
                for path in (sorted(glob.glob(word)) if expands else [word])  # noqa: PTH207
            ]
            if words:
                yield words


def briefly(train):
    def brief(config, *rest):
        for key, value in BRIEF.items():
            *sections, name = key.split(".")
            section = config
            for inner in sections:
                section = section.get(inner) or {}
            if section.get(name):
                section[name] = value
        if config["data"].get("simulated"):
            command.main(["simulate", config["data"]["scenario"], "-o", "simulated", *SMALL_MOVIE])
            config["data"]["root"] = "simulated"
        return train(config | {"steps": 2}, *rest)

    return brief


@pytest.fixture
def here(named_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(named_files, tmp_path, dirs_exist_ok=True))
    monkeypatch.setattr(api, "train_with", briefly(api.train_with))
    # What Hydra and the scripts change
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.WARNING)


def test_blocks_run(page, blocks, here):
    assert all(info and info[0] in LANGUAGES for info, _ in blocks), f"Fence each block as one of {LANGUAGES}"
    for (language, *name), text in blocks:
        if language == "csv":
            Path(*name).write_text(text)

    names = {}
    for (language, *_), text in blocks:
        if language == "python":
            exec(
                compile(re.sub(r"\b(steps|sweeps)=\d+", r"\1=2", textwrap.dedent(text)), page.name, "exec"),
                names,
            )
        for words in commands(text) if language == "sh" else []:
            line = " ".join(words)
            rule = next((rule for pattern, rule in RULES.items() if re.match(pattern, line)), None)
            assert rule, f"No rule for {line}"
            rule(words)
            if rule in (run_jointtrack, run_script) and (output := re.search(r" (-o |output=)(\S+)", line)):
                assert any(Path(output[2]).rglob("run.json")), line


def test_the_picture_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["picture.py", str(tmp_path / "tracks.jpg")])
    runpy.run_path(ROOT / "docs/picture.py", run_name="__main__")
    assert 10_000 < (tmp_path / "tracks.jpg").stat().st_size < 150_000
