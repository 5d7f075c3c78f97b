#!/bin/bash
# Run tests/cluster on a real SLURM and a real Kubernetes control plane, both on this machine.
#
#   cluster/rigs/test.sh [PYTEST OPTIONS]       as root, on Debian
#
# PYTHON is an interpreter with the harness and its test, slurm and kubernetes extras (default:
# .venv/bin/python). RIG_TOOLS is where Kubernetes' programs are installed, once.
set -euo pipefail
script_directory=$(dirname "$(realpath "$0")")
cd "$script_directory/../.."
PYTHON=$(realpath --no-symlinks "$(command -v "${PYTHON:-.venv/bin/python}")")
tools_directory=${RIG_TOOLS:-/var/tmp/harness-rig-tools}

[ "$(id -u)" = 0 ] || { echo "the rigs need root" >&2; exit 1; }

if ! type slurmctld slurmd sbatch munged ip openssl dnsmasq >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    slurmctld slurmd slurm-client munge iproute2 openssl dnsmasq-base >/dev/null
fi
if [ ! -e "$tools_directory/installed" ]; then
  rm -rf "$tools_directory/env"
  micromamba create --yes --quiet --prefix "$tools_directory/env" --channel conda-forge \
    kubernetes-server kubernetes-client etcd
  touch "$tools_directory/installed"
fi

state_directory=$(mktemp -d /tmp/harness-rigs.XXXXXX)
trap 'rm -rf "$state_directory"' EXIT

# The rigs run in new network (loopback only), mount and PID namespaces. When the first process in
# the PID namespace exits, for any reason, the kernel kills all the others.
env --unset=KUBERNETES_SERVICE_HOST --unset=KUBERNETES_SERVICE_PORT \
  PATH="$(dirname "$PYTHON"):$PATH:$tools_directory/env/bin" HARNESS_RIGS="$state_directory" \
  unshare --net --mount --pid --fork --mount-proc --kill-child \
  "$script_directory/inside.sh" "$PYTHON" -m pytest tests/cluster "$@"
