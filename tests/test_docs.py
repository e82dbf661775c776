"""The manual's links lead somewhere, its commands exist, and its examples run."""

import re
import shlex

import click
import pytest

from simapp.cli import simapp
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_command_shown_is_one_that_the_command_line_takes():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    lines = re.findall(r"^(?:    )?(?:bin/)?simapp ([a-z]+ .*--.*)$", text, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        command, words = simapp, shlex.split(line.replace("[", "").replace("]", ""), comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        options = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= options, line


@pytest.mark.parametrize(
    ("page", "printed"), [("racing.md", r"\[\d+, \d+\]"), ("gymnasium.md", "lap_complete 100")]
)
def test_python_examples_run(page, printed, capsys):
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL):
        exec(example, {})
    assert re.fullmatch(printed, capsys.readouterr().out.strip())
