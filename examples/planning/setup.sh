#!/usr/bin/env bash
# Makes the virtualenv .venv, unless it is up to date, and generates the package `watchpot.v1` into it.
set -euo pipefail
cd "$(dirname "$0")"

if [ ! -x .venv/bin/python ] || ! cmp -s requirements.txt .venv/requirements.txt; then
  python3 -m venv --clear .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
  cp requirements.txt .venv/
fi

PATH=$PWD/.venv/bin:$PATH
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
rm -rf "$packages/watchpot"
python -m grpc_tools.protoc --proto_path=../../proto ../../proto/watchpot/v1/*.proto \
  --{python,grpc_python}_out="$packages" --{mypy,mypy_grpc}_out=quiet:"$packages"
touch "$packages/watchpot/py.typed"
