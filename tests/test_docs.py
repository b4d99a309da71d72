"""The manual's examples run, and what it names exists."""

import re
import shlex

import pytest
import typer

from ea.cli.app import app
from ea.settings import Settings, load_settings
from ea.settings.section import keys_of
from tests.markets import ROOT, ea

PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())


def blocks(language, text=MANUAL):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, flags=re.S | re.M)


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for path, text in PAGES.items():
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
        assert path.name == "README.md" or f"(docs/{path.name})" in PAGES[ROOT / "README.md"]


def test_every_setting_is_documented_and_every_documented_setting_exists():
    reference, keys = (ROOT / "config.yaml").read_text(encoding="utf-8"), keys_of(Settings)
    for key in keys:
        assert re.search(rf"# {key.rpartition('.')[2]}: .+ # \S.+\.$", reference, flags=re.M), key
    sections = "|".join({key.partition(".")[0] for key in keys if "." in key} - {"model"})
    named = set(re.findall(rf"`((?:{sections})\.[a-z_]+)[`:]", MANUAL.replace(PAGES[ROOT / "docs/simulator.md"], "")))
    assert len(named) > 20 and named <= {*keys, "tuned.yaml"}


def test_every_command_is_documented_and_every_documented_option_exists():
    commands = typer.main.get_command(app).commands
    assert all(f"ea {name}" in MANUAL for name in commands)
    for name, rest in re.findall(r"\bea ([a-z][a-z-]+)([^`\n#]*)", MANUAL):
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z][a-z0-9-]+", rest)) <= options, f"ea {name}{rest}"


@pytest.mark.parametrize("text", blocks("yaml"))
def test_the_settings_examples_load(text, tmp_path):
    (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
    assert load_settings(tmp_path / "config.yaml").model_dump(exclude_defaults=True).keys() - {"state_dir"}


def test_the_python_example_runs():
    exec(blocks("python", PAGES[ROOT / "docs/python.md"])[0], {})


@pytest.mark.parametrize("page", ["research.md", "export.md"])
def test_the_examples_on_the_demos_bars_run(page, tmp_path, monkeypatch):
    text = PAGES[ROOT / "docs" / page]
    if "--onnx" in text:
        pytest.importorskip("onnxruntime")
    lines = "".join(blocks("sh|bash", text)).splitlines()
    assert lines
    for line in lines:
        assert ea(*shlex.split(line, comments=True)[1:], cwd=tmp_path).stdout
    monkeypatch.chdir(tmp_path)
    for code in blocks("python", text):
        exec(code, {})
