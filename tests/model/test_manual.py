import re
from pathlib import Path

import model

MANUAL = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")


def test_the_examples_run(capsys):
    exec("".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), {})
    printed = capsys.readouterr().out
    for words in "RSI 25 <= ", "RSI is low", "2 paths blend", "RSI rises: up", "specificity", "double ProbabilityUp(":
        assert words in printed


def test_every_parameter_is_documented():
    kinds = [getattr(model, name) for name in model.__all__ if name.endswith(("Classifier", "Regressor"))]
    assert [name for kind in kinds for name in kind().get_params() if f"`{name}" not in MANUAL] == []
