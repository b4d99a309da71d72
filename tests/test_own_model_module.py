"""A user's own model.py breaks nothing."""

import subprocess
import sys

import model
from mt5bridge.simulator import Market, SimulatedTerminal, run_script
from tests.markets import EURUSD, ROOT, ea, walk


def test_a_command_ignores_a_model_file_in_the_working_folder(tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('the wrong model')", encoding="utf-8")
    assert "accuracy" in ea("train", "--bars", "demo", cwd=tmp_path).stdout


def test_a_simulated_script_gets_its_own_model_and_we_keep_ours(tmp_path, capsys):
    (tmp_path / "model.py").write_text("NAME = 'mine'", encoding="utf-8")
    (tmp_path / "bot.py").write_text("import model; print(model.NAME)", encoding="utf-8")
    bars = walk(10)
    run_script(tmp_path / "bot.py", SimulatedTerminal([Market(EURUSD, bars)], int(bars.time[5])))
    assert capsys.readouterr().out == "mine\n" and sys.modules["model"] is model


def test_a_notebook_whose_model_hides_ours_is_told_so(tmp_path):
    (tmp_path / "model.py").touch()
    code = f"import sys; sys.path.insert(1, {str(ROOT)!r}); import ea.strategy.models"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, input="", capture_output=True, text=True)
    assert "model.py) hides the advisor's package" in done.stderr
