#!/usr/bin/env bash
# Runs on each TPU worker, for launch/tpu.py. Everything lives in ~/jaxcl.
set -euo pipefail
script="$(realpath "$0")"
cd "$(dirname "$script")/../.."
export PATH="$PATH:$HOME/.local/bin:/snap/bin"

install() {
  touch log
  local probe="$1/logs/access-$(hostname)"
  if ! { gcloud storage cp log "$probe" && gcloud storage cat "$probe" >/dev/null && gcloud storage rm "$probe"; }; then
    echo "The TPU's service account cannot write, read and delete in $1" >&2
    exit 1
  fi
  command -v uv >/dev/null || python3 -m pip install -q --user uv==0.14.0
  [[ -d venv ]] || uv venv -q --python 3.14 venv
  uv pip install -q --python venv --reinstall-package jaxcl -c code/launch/constraints.txt "./code[tpu]"
}

# The job holds this lock while it lives, so a restart of the machine frees it.
is_running() { ! flock --nonblock --shared lock true; }

# A job that failed before the machine restarted was stopped by that restart.
boot() { cat /proc/sys/kernel/random/boot_id; }

start() {
  if is_running; then  # Its peers are gone. It saves if it can.
    kill -- "-$(cat group)" || true
    flock --wait 60 lock true || kill -KILL -- "-$(cat group)" || true
  fi
  rm -f exit-code
  boot >boot
  echo "$(date -u +%Y%m%dT%H%M%S)-$(hostname).log" >log-name
  exec 9>lock
  flock 9
  setsid nohup bash "$script" work "$@" >log 2>&1 </dev/null &
}

work() {
  local workdir="$1" code=0
  shift
  echo $$ >group
  trap : TERM  # Outlive a SIGTERM to the group, to note how jaxcl ended.
  (while sleep 60; do save-log "$workdir" || true; done) >/dev/null 2>&1 9>&- &
  local uploader=$!
  (cd job && exec ../venv/bin/jaxcl "$@") || code=$?
  kill "$uploader" 2>/dev/null || true
  echo "$code" >exit-code
  save-log "$workdir" >/dev/null 2>&1
}

save-log() {
  local copy
  copy="$(mktemp)"
  cp log "$copy"  # The log may grow during the upload.
  gcloud storage cp "$copy" "$1/logs/$(cat log-name)"
  rm "$copy"
}

status() {
  if is_running; then
    echo "jaxcl-worker: running"
  elif [[ -s exit-code && ($(cat exit-code) == 0 || $(cat boot) == "$(boot)") ]]; then
    echo "jaxcl-worker: exited $(cat exit-code)"
  else
    echo "jaxcl-worker: absent"
  fi
}

"$@"
