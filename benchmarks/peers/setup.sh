#!/usr/bin/env bash
# Installs the pinned peers into this folder, unless they are up to date.
set -euo pipefail
cd "$(dirname "$0")"

cat requirements.txt package.json | cmp -s - .venv/pins && exit
echo "Installing the peers into $PWD." >&2
python3 -m venv --clear .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
cat requirements.txt package.json >.venv/pins
