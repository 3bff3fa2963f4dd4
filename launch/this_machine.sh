#!/usr/bin/env bash
# Installs jaxcl with the right JAX, then runs a config on every device of this machine.
# The run fails at once if JAX does not find the accelerator. Repeat the command to resume.
#
#   launch/this_machine.sh gpu|tpu|cpu CONFIG [--workdir DIR] [--config.KEY=VALUE ...]
set -euo pipefail

case "${1:-}" in
  gpu) extra="[cuda]" require=gpu ;;
  tpu) extra="[tpu]" require=tpu ;;
  cpu) extra="" require=any ;;
  *) echo "usage: $0 gpu|tpu|cpu CONFIG [OPTIONS]" >&2; exit 2 ;;
esac
shift

checkout="$(cd "$(dirname "$0")/.." && pwd)"
environment="${JAXCL_VENV:-$checkout/.venv}"
for python in python3.14 python3.13 python3.12 python3; do  # The last may be too new.
  "$python" -c "" 2>/dev/null && break
done
"${PYTHON:-$python}" -m venv "$environment"
"$environment/bin/pip" install -q "$checkout$extra"
exec "$environment/bin/jaxcl" run "$@" --config.devices.require="$require"
