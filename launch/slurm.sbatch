#!/usr/bin/env bash
# Runs jaxcl on GPU nodes, one task a GPU. Submit it where `jaxcl` is installed with its `cuda`
# extra, with a workdir that all nodes share. sbatch's own options replace those below.
#
#   sbatch --nodes=2 launch/slurm.sbatch run|pretrain|sweep CONFIG --workdir DIR [OPTIONS]
#
#SBATCH --job-name=jaxcl
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Two minutes before the time limit, the tasks get SIGTERM and save. The same command resumes.
exec srun --kill-on-bad-exit=0 jaxcl "$@" --config.devices.require=gpu
