#!/usr/bin/env bash
# Installs the kit's wheels beside this machine's packages, and runs one of its parts.
#
#   KIT/run PART [--out FOLDER] [--toy]
set -euo pipefail
kit="$(cd "$(dirname "$0")" && pwd)"
site="$(mktemp -d)"
trap 'rm -rf "$site"' EXIT
python3 -m pip install -q --no-index --no-deps --no-compile --target "$site" "$kit"/wheels/*.whl
PYTHONPATH="$site:$kit" PYTHONSAFEPATH=1 python3 -u -m benchmarks "$@"
