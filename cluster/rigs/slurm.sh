#!/bin/bash
# Start a SLURM cluster with one node that declares four cores and two GPUs. Called by inside.sh.
set -euo pipefail
state_directory=$(dirname "$SLURM_CONF")
mkdir -p "$state_directory"/{state,spool}
cd "$state_directory"

cat >"$SLURM_CONF" <<END
ClusterName=rig
SlurmUser=root
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$state_directory/munge.socket
StateSaveLocation=$state_directory/state
SlurmdSpoolDir=$state_directory/spool
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
MailProg=/bin/true

# No cgroups, and no check of the node's size: memory is allocated but not enforced.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory

# Start and end jobs without delay.
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=2
ReturnToService=2

GresTypes=gpu
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000 Gres=gpu:2
PartitionName=main Nodes=node Default=YES
PartitionName=stopped Nodes=node State=DOWN
END
# SLURM allocates GPUs by their device files. These are copies of /dev/null and /dev/zero.
mknod gpu0 c 1 3
mknod gpu1 c 1 5
echo "Name=gpu File=$state_directory/gpu[0-1] Flags=nvidia_gpu_env" >gres.conf
echo CgroupPlugin=cgroup/v1 >cgroup.conf # otherwise slurmd requires systemd

mungekey --create --keyfile munge.key
start_daemon munged munged --foreground --key-file="$state_directory/munge.key" \
  --socket="$state_directory/munge.socket" --pid-file="$state_directory/munged.pid" \
  --seed-file="$state_directory/munged.seed"
wait_until munge --no-input --socket="$state_directory/munge.socket"
start_daemon slurmctld slurmctld -D -c
start_daemon slurmd slurmd -D -N node
wait_until sh -c 'timeout 5 sinfo --noheader --format=%T | grep -qx idle'
