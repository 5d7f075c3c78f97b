#!/bin/bash
# Start both rigs and run a command. test.sh calls this inside new namespaces.
set -euo pipefail
[ $$ = 1 ] || { echo "run test.sh instead" >&2; exit 1; }
script_directory=$(dirname "$0")

ip link set lo up
ip address add 127.0.0.2/8 dev lo # SLURM cannot resolve names if 127.0.0.1 is the only address
echo "127.0.0.1 localhost $(hostname) $(hostname -s)" >"$HARNESS_RIGS/hosts"
echo "nameserver 127.0.0.1" >"$HARNESS_RIGS/resolv.conf"
mount --bind "$HARNESS_RIGS/hosts" /etc/hosts
mount --bind "$HARNESS_RIGS/resolv.conf" /etc/resolv.conf
export no_proxy='*' NO_PROXY='*'

# wait_until COMMAND...: retry COMMAND until it succeeds, for up to two minutes.
wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "timed out waiting for: $*" >&2; return 1; }
    sleep 0.3
  done
}
# start_daemon NAME COMMAND...: run COMMAND in the background, with its output in ./NAME.log.
start_daemon() { "${@:2}" </dev/null >"$1.log" 2>&1 & }
export -f wait_until start_daemon

export SLURM_CONF=$HARNESS_RIGS/slurm/slurm.conf KUBECONFIG=$HARNESS_RIGS/kubernetes/kubeconfig
export KUBECACHEDIR=$HARNESS_RIGS/kubernetes/cache
chmod 755 "$HARNESS_RIGS" # munged requires a path that every user can traverse
status=0
"$script_directory/slurm.sh" && "$script_directory/kubernetes.sh" && "$@" || status=$?
((status == 0)) || tail -n "${RIG_LOG_LINES:-10}" "$HARNESS_RIGS"/*/*.log | cut -c -300 >&2
exit "$status"
