"""An output replaces its predecessor only when it is complete."""

import errno
import os
import re
import sys

import pytest
from typer.testing import CliRunner

from ea.cli.app import app
from mt5bridge.atomic import replacing, write_file
from mt5bridge.barfile import write_bars
from mt5bridge.errors import UserError
from tests.markets import ROOT, walk


def test_a_write_that_fails_midway_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "tuned.yaml"
    write_file(path, "whole")
    with pytest.raises(UserError, match="No space"), replacing(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("tuned.yaml", b"whole")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")
def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    path, link = tmp_path / "secret.yaml", tmp_path / "link.yaml"
    write_file(path, "old", private=True)
    link.symlink_to(path)
    write_file(link, "new")
    assert path.read_bytes() == b"new" and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("command", ["backtest --trades", "backtest --signals", "export --mql5", "train --plot"])
def test_a_full_disk_leaves_a_commands_earlier_output_whole(tmp_path, monkeypatch, command):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.chdir(tmp_path)
    write_bars(tmp_path / "EURUSD_H1.csv", walk(400))
    write_file(tmp_path / "config.yaml", "model: {train_bars: 100}")
    write_file(out := tmp_path / "out.svg", "earlier")
    monkeypatch.setattr(os, "fsync", full)
    done = CliRunner().invoke(app, [*command.split(), out.name, "--bars", "EURUSD_H1.csv"])
    assert "No space" in str(done.exception) and out.read_bytes() == b"earlier"


def test_nothing_writes_a_file_in_place():
    in_place = re.compile(r"\.write_(text|bytes)\(")
    sources = [file for package in ("ea", "mt5bridge") for file in (ROOT / package).rglob("*.py")]
    assert not [file.name for file in sources if in_place.search(file.read_text(encoding="utf-8"))]
