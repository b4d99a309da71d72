#!/usr/bin/env bash
# Installs the lowest versions that pyproject.toml allows and this Python has wheels for. Runs the demo and some tests.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=$scratch/env/bin/python
export NUMBA_CACHE_DIR=$scratch/compiled # another numba's code must not mix with the checkout's

python3 -m venv "$scratch/env"
"$python" -m pip install --quiet uv psutil pytest
"$python" -m uv pip install --quiet --python "$python" --resolution lowest-direct --only-binary :all: \
    -r pyproject.toml

"$python" -m ea demo --report "$scratch/demo.html" | grep "made exactly the same trades"
"$python" -m pytest -q -p no:cacheprovider tests/test_settings.py tests/test_commands.py tests/live/test_outputs.py \
    tests/live/test_operation.py tests/live/test_steering.py
