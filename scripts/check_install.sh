#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a built wheel and from a git URL, and runs the demo each time.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python3 -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir dist "git+file://$checkout"
env/bin/pip install --quiet dist/*.whl
env/bin/ea demo --report demo.html | grep "made exactly the same trades"

env/bin/pip install --quiet --force-reinstall --no-deps "git+file://$checkout"
env/bin/ea demo | grep "made exactly the same trades"
