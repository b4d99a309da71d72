"""scripts/autostart.ps1 under PowerShell, with stand-ins for Windows' task commands and for `ea run`."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.markets import ROOT

POWERSHELL = shutil.which("pwsh")
pytestmark = pytest.mark.skipif(not POWERSHELL, reason="needs PowerShell (pwsh)")

# Functions win over cmdlets of the same name, so no real task is touched.
DRIVER = """
function New-ScheduledTaskAction($Execute, $Argument) { $Argument }
function New-ScheduledTaskTrigger([switch] $AtLogOn, $User) { [bool] $AtLogOn }
function New-ScheduledTaskPrincipal($UserId, $LogonType) { $LogonType }
function New-ScheduledTaskSettingsSet($ExecutionTimeLimit) { $ExecutionTimeLimit.TotalSeconds }
function Register-ScheduledTask($TaskName, $Action, $Trigger, $Settings) {
    $global:names = @($TaskName)
    $PSBoundParameters | ConvertTo-Json | Set-Content task.json -Encoding utf8NoBOM
}
function Get-ScheduledTask($TaskName) { $global:names -contains $TaskName }
function Unregister-ScheduledTask($TaskName) { $global:names = @() }
$given = @{ Config = $env:SETTINGS; Paper = $true; Python = $env:PYTHON; Preset = 'robust'; RetrySeconds = 0 }
foreach ($remove in $false, $true, $true) { try { & $env:SCRIPT @given -Remove:$remove } catch { "Refused: $_" } }
"""
FAILS_TWICE = """
import json, sys
with open("runs.json", "a+", encoding="utf-8") as runs:
    print(json.dumps(sys.argv[1:]), file=runs)
    runs.seek(0)
    sys.exit(len(runs.readlines()) < 3)
"""


def powershell(folder, *arguments, **variables):
    env = os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"} | variables
    done = subprocess.run(
        [POWERSHELL, *arguments], cwd=folder, env=env, capture_output=True, encoding="utf-8", timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def drive(folder, name):
    (folder / name).touch()
    (folder / "driver.ps1").write_text(DRIVER, encoding="utf-8")
    variables = {"SETTINGS": name, "PYTHON": sys.executable, "SCRIPT": str(ROOT / "scripts" / "autostart.ps1")}
    return powershell(folder, "-NoProfile", "-File", "driver.ps1", **variables).splitlines()


def test_the_task_restarts_a_failed_advisor_and_its_path_stays_text(tmp_path):
    name = "Bob's [new] $HOME; `n & é.yaml"
    assert [line.split()[0] for line in drive(tmp_path, name)] == ["Registered", "Removed", "Refused:"]
    task = json.loads((tmp_path / "task.json").read_text(encoding="utf-8"))
    assert task["Trigger"] is True and task["Settings"] == 0

    (tmp_path / "ea.py").write_text(FAILS_TWICE, encoding="utf-8")
    powershell(tmp_path, *(word.strip('"') for word in re.findall(r'"[^"]*"|\S+', task["Action"])), PYTHONPATH=".")
    runs = [json.loads(line) for line in (tmp_path / "runs.json").read_text(encoding="utf-8").splitlines()]
    assert runs == 3 * [["run", "--config", str(tmp_path / name), "--paper", "--preset", "robust"]]


def test_a_path_that_the_scheduler_would_expand_is_refused(tmp_path):
    assert "would misread" in drive(tmp_path, "%TEMP%.yaml")[0]
    assert not (tmp_path / "task.json").exists()
