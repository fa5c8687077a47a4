import re
from functools import cache
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


def text_of(path):
    """Without its fenced blocks."""
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", path.read_text(encoding="utf-8"))


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)$", text_of(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def rows(text):
    return [
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in text.splitlines()
        if line[:2] == "| "
    ]


def test_links_lead_somewhere(page):
    for link in re.findall(r"]\((?!https?:)(.*?)\)", text_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_leads_to_every_page_and_every_picture_is_shown():
    pages = sorted(ROOT.glob("docs/*.md"))
    readme, everything = text_of(ROOT / "README.md"), "".join(map(text_of, pages))
    assert [page.name for page in pages if f"(docs/{page.name}" not in readme] == []
    pictures = [path.name for path in ROOT.glob("docs/*.[pj][np]g")]
    assert [name for name in pictures if f"{name})" not in readme + everything] == []


def test_code_and_notebooks_name_only_pages_that_exist():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("conf/**/*.yaml"), *ROOT.glob("notebooks/*.ipynb")]
    named = {name for file in files for name in re.findall(r"docs/\w+\.md", file.read_text(encoding="utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize(
    ("config", "heading"), [("track", "Tracking options"), ("train", "Training options")]
)
def test_every_option_is_documented_with_its_default(config, heading):
    options = yaml.safe_load((ROOT / f"conf/{config}.yaml").read_text(encoding="utf-8"))
    section = text_of(ROOT / "docs/options.md").split(f"## {heading}")[1].split("\n## ")[0]
    defaults = {name: row[1] for row in rows(section) for name in re.findall(r"`(.*?)`", row[0])}

    for name in options.keys() - {"defaults", "hydra"}:
        assert name in defaults
        if options[name] is not None:
            assert yaml.safe_load(defaults[name].strip("`")) == options[name], name


def test_the_readmes_figures_are_those_of_the_benchmarks():
    def table(name):
        return rows(text_of(ROOT / "docs/benchmarks.md").split(f"<!-- {name} -->")[1].split("<!--")[0])

    headline, speed = ({row[0]: row for row in table(name)} for name in ("headline", "speed"))
    shown = [row for row in rows(text_of(ROOT / "README.md")) if row[0] in headline]

    assert len(shown) == 4
    for name, *figures in shown:
        tra = [float(row[3]) for row in table("scores") if row[0] == name and row[2] == "jointtrack"]
        measured = [sum(tra) / 2, headline[name][5].split()[0], headline[name][4], speed[name][4]]
        for figure, value in zip(figures, measured, strict=True):
            last_digit = 10.0 ** -len(figure.partition(".")[2])
            assert float(figure) == pytest.approx(float(value), abs=0.6 * last_digit)


def test_source_files_that_are_named_exist(page):
    for name in re.findall(r"`(\w+/[\w/]*\w\.(?:py|yaml))`", text_of(page)):
        assert (ROOT / name).exists() or (ROOT / "src/jointtrack" / name).exists(), name


@cache
def nested_options():
    """Of every file in conf/, with its group in front and without."""

    def keys(section):
        for key, value in section.items() if isinstance(section, dict) else []:
            yield from [key, *(f"{key}.{inner}" for inner in keys(value))]

    files = {file: yaml.safe_load(file.read_text(encoding="utf-8")) for file in ROOT.glob("conf/*/*.yaml")}
    configs = [*files.values(), *({file.parent.name: config} for file, config in files.items())]
    return {key for config in configs for key in keys(config)}


def test_nested_options_that_are_named_exist(page):
    named = re.findall(r"`((?:data|detector|learner|shape|tracker|trainer)\.[a-z_.]+)[`=]", text_of(page))
    assert set(named) <= nested_options()
