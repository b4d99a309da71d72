"""Runs exported code as C++."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from ea.data.market_data import MarketData
from ea.export import Export
from tests.markets import EURUSD, quick, walk

_FLAGS = "-std=c++17", "-ffp-contract=off", "-Wall", "-Wshadow", "-Wconversion", "-Wno-sign-conversion", "-Werror"


def exported(bars=None, symbol="EURUSD", **changes):
    return Export(quick(**changes), MarketData(EURUSD._replace(name=symbol), bars or walk(400)))


def compiled(folder, source):
    if not (compiler := shutil.which("g++")):
        pytest.skip("needs g++")
    (folder / "code.cpp").write_text(source, encoding="utf-8")
    done = subprocess.run([compiler, *_FLAGS, "code.cpp", "-o", "code"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "code"


def function(source, name):
    """A function's text, cut from an exported advisor."""
    return re.search(rf"^double {name}\(.*?^}}", source, re.M | re.S)[0]


def called(folder, source, name, rows):
    """What an exported function returns for each row of arguments."""
    width = rows.shape[1]
    program = f"""#include <math.h>
        #include <stdio.h>
        #define MathRound round
        #define MathAbs fabs
        {function(source, name)}
        int main(int, char **files) {{
            FILE *rows = fopen(files[1], "rb"), *answers = fopen(files[2], "wb");
            for (double x[{width}]; fread(x, sizeof x, 1, rows);) {{
                double answer = {name}({", ".join(f"x[{i}]" for i in range(width))});
                fwrite(&answer, sizeof answer, 1, answers);
            }}
        }}"""
    rows.tofile(folder / "rows")
    subprocess.run([compiled(folder, program), folder / "rows", folder / "answers"], check=True)
    return np.fromfile(folder / "answers")
