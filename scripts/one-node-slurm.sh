#!/bin/bash
# Runs a one-node Slurm until it is interrupted. It admits only holders of its own new key, and all its files lie in FOLDER.
#
#     sudo apt-get install munge slurm-wlm
#     sudo scripts/one-node-slurm.sh /tmp/slurm &
#     export SLURM_CONF=/tmp/slurm/slurm.conf
set -euo pipefail

folder=$(realpath -m "${1:?usage: one-node-slurm.sh FOLDER}")
[ "$(id -u)" = 0 ] || { echo "slurmd must run as root" >&2; exit 3; }
PATH=$PATH:/usr/sbin
for program in munged slurmctld slurmd sinfo; do
    command -v "$program" > /dev/null || { echo "$program is missing: install munge and slurm-wlm" >&2; exit 3; }
done

mkdir -p "$folder"/{state,spool}
(umask 077 && head -c 128 /dev/urandom > "$folder/munge.key")
read -r controller_port node_port < <(python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in held))')
host=$(hostname -s)

export SLURM_CONF=$folder/slurm.conf
cat > "$SLURM_CONF" <<END
ClusterName=rvwheels
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo)
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
# Newer releases would ask systemd for a cgroup, which a container lacks.
if [ "$(slurmd -V | tr -dc 0-9 | cut -c1-4)" -ge 2405 ]; then
    echo CgroupPlugin=disabled > "$folder/cgroup.conf"
fi

daemons=()
trap 'kill "${daemons[@]}" 2> /dev/null; wait' EXIT
trap 'exit 0' INT TERM

munged --foreground --force --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" &> "$folder/munged.log" &
daemons+=($!)
for _ in {1..50}; do [ -S "$folder/munge.socket" ] || sleep 0.1; done
slurmctld -D -c &> "$folder/slurmctld.log" &
daemons+=($!)
slurmd -D -N "$host" &> "$folder/slurmd.log" &
daemons+=($!)

until [ "$(sinfo --noheader --format=%T 2> /dev/null)" = idle ]; do
    if [ $SECONDS -gt 40 ] || ! kill -0 "${daemons[1]}" || ! kill -0 "${daemons[2]}"; then
        tail "$folder"/*.log >&2
        exit 3
    fi
    sleep 0.5
done
echo "ready: export SLURM_CONF=$SLURM_CONF"
wait -n
