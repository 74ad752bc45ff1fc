"""The README and docs/ against the product."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import ical_ray
from ical_ray.cli.app import app
from ical_ray.config.given import given_keys
from ical_ray.config.keys import FIELDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def test_the_jobs_page_has_each_key_with_its_default_and_its_meaning():
    rows = re.findall(r"^\| `([\w.]+)` \| (.*?) \| (.*) \|$", text_of(ROOT / "docs/job.md"), re.MULTILINE)
    assert [(key, meaning) for key, _, meaning in rows] == [(key, field.description) for key, field in FIELDS.items()]
    for key, default, _ in rows:
        if default.startswith("`") and not FIELDS[key].is_required():
            assert yaml.safe_load(default.strip("`")) == FIELDS[key].default, key


def test_the_python_page_has_all_that_is_public():
    listed = text_of(ROOT / "docs/python.md")
    assert [name for name in ical_ray.__all__ if not re.search(rf"`{name}\b", listed)] == []


def test_the_readme_lists_every_page():
    assert set(re.findall(r"^\| \[.*\]\(docs/(.*)\)", text_of(PAGES[0]), re.MULTILINE)) == {p.name for p in PAGES[1:]}


@every_page
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], path


def test_each_command_has_a_real_verb_and_files_and_keys_that_exist():
    blocks = [block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", text_of(page), re.DOTALL)]
    commands = re.findall(r"(?:^ical|-m ical_ray) (.*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE)
    assert len(commands) > 30
    for verb, *words in (shlex.split(own, comments=True) for own in commands if "[key=value" not in own):
        assert CliRunner().invoke(app, [verb, "--help"]).exit_code == 0
        assert all((ROOT / word).is_file() for word in words if word.startswith(("jobs/", "tune_spaces/")))
        settings = [word for word in words if "=" in word]
        assert len(given_keys(None, settings)) >= bool(settings)
