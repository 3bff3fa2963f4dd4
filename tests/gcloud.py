"""A stand-in for gcloud. A TPU is a folder with a home for each of two workers."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

# Required and optional flags, as in the reference of Google Cloud CLI 528.
FLAGS = {
    "tpu-vm create": ("accelerator-type version", "labels spot"),
    "queued-resources create": ("accelerator-type runtime-version node-id", "labels spot"),
    "tpu-vm list": ("format", ""),
    "queued-resources list": ("format", ""),
    "tpu-vm delete": ("", ""),
    "queued-resources delete": ("force", ""),
    "tpu-vm scp": ("worker", ""),
    "tpu-vm ssh": ("worker command", ""),
}


def set_state(cloud, name, state):
    path = cloud / "tpus" / name / "tpu.json"
    path.with_suffix(".new").write_text(json.dumps(json.loads(path.read_text()) | {"state": state}))
    path.with_suffix(".new").replace(path)


def signal_workers(cloud, name, number, worker="*"):
    for group in (cloud / "tpus" / name).glob(f"worker{worker}/jaxcl/group"):
        subprocess.run(
            ["kill", f"-{int(number)}", "--", f"-{group.read_text().strip()}"], capture_output=True
        )


def create(cloud, name, labels, state="READY"):
    for worker in (0, 1):
        (cloud / "tpus" / name / f"worker{worker}").mkdir(parents=True)
    (cloud / "tpus" / name / "tpu.json").write_text(json.dumps({"state": state, "labels": labels}))


def listed(cloud, queued):
    for path in sorted(cloud.glob("tpus/*/tpu.json")):
        node = json.loads(path.read_text())
        name = f"projects/p/locations/z/nodes/{path.parent.name}"
        if node["state"] == "WAITING_FOR_RESOURCES":
            set_state(cloud, path.parent.name, "READY")
        state = {"READY": "ACTIVE", "PREEMPTED": "SUSPENDED"}.get(node["state"], node["state"])
        request = {"state": {"state": state}, "tpu": {"nodeSpec": [{"node": node}]}}
        yield {"name": name} | (request if queued else node)


def tpus(cloud, kind, verb, *arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("names", nargs="*")
    required, optional = (names.split() for names in FLAGS[f"{kind} {verb}"])
    for flag in ["zone", "quiet", "project", *required, *optional]:
        action = "store_true" if flag in ("quiet", "spot", "force") else "store"
        parser.add_argument(
            f"--{flag}", action=action, required=flag in ["zone", "quiet", *required]
        )
    options, queued = parser.parse_args(arguments), kind == "queued-resources"
    if verb == "list":
        return print(json.dumps(list(listed(cloud, queued))))
    name = options.names[-1].rstrip(":")
    if verb == "create":
        labels = dict([options.labels.split("=")])
        return create(cloud, name, labels, "WAITING_FOR_RESOURCES" if queued else "READY")
    if verb == "delete":
        signal_workers(cloud, name, signal.SIGKILL)
        return shutil.rmtree(cloud / "tpus" / name)
    if json.loads((cloud / "tpus" / name / "tpu.json").read_text())["state"] != "READY":
        return 255
    homes = [cloud / "tpus" / name / f"worker{worker}" for worker in (0, 1)]
    if verb == "scp":
        return not all(shutil.copy(options.names[0], home) for home in homes)
    # Like ssh, this waits until nothing holds the output open.
    shells = [
        subprocess.Popen(
            ["bash", "-c", options.command],
            cwd=home,
            env=os.environ | {"HOME": str(home), "WORKER": home.name[-1]},
            stdout=subprocess.PIPE,
        )
        for home in homes
    ]
    for shell in shells:
        while chunk := shell.stdout.read1():
            os.write(sys.stdout.fileno(), chunk)
    return max(shell.wait() for shell in shells)


def storage(cloud, verb, *paths):
    if any(path.startswith("gs://") and not path.startswith("gs://bucket/") for path in paths):
        return "403: access denied"
    *sources, target = (Path(path.replace("gs://bucket", str(cloud / "bucket"))) for path in paths)
    if verb == "cp":
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sources[0], target)
    return {"cat": lambda: print(target.read_text()), "rm": target.unlink}.get(verb, int)()


if __name__ == "__main__":
    root = Path(os.environ["STAND_IN_CLOUD"])
    with (root / "calls").open("a") as calls:
        calls.write(json.dumps(sys.argv[1:]) + "\n")
    sys.exit(
        storage(root, *sys.argv[2:]) if sys.argv[1] == "storage" else tpus(root, *sys.argv[3:])
    )
