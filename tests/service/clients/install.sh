#!/usr/bin/env bash
# The generators that test_clients.py runs. The Python one pins its own typer and httpx, so it has its own environment.
set -euo pipefail
cd "$(dirname "$0")"

"${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check 'openapi-python-client>=0.29' ruff
npm install --silent --no-package-lock --no-audit --no-fund
