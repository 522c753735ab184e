# Answers the host, which names on each line a file to run that calls one of the functions below.
# The answer is the output, then the line's token, and then a line: the exit code, how many processes
# were killed for lack of memory, and the crashes. Starting a process takes a twentieth of a second here, so few are.
user=1000

# As on a board with Ubuntu. Only root may map lower.
echo 65536 >/proc/sys/vm/mmap_min_addr
echo rvwheels >/proc/sys/kernel/hostname
ip link set lo up
if [ "$network" ]; then
    ip address add 10.0.2.15/24 dev eth0
    ip link set eth0 up
    ip route add default via 10.0.2.2
fi
cp -d /host/dev/fd /host/dev/std* /dev
mkdir /dev/pts /dev/shm
ulimit -n 65536

echo '|/busybox sh /host/opt/rvwheels/guest/vm/crash.sh %p %i %s %e' >/proc/sys/kernel/core_pattern
echo 64 >/proc/sys/kernel/core_pipe_limit

layer() {
    mkdir -p "/scratch/$3/upper" "/scratch/$3/work" "$2"
    mount -t overlay -o "lowerdir=$1,upperdir=/scratch/$3/upper,workdir=/scratch/$3/work,redirect_dir=on" "$3" "$2"
}

# enter JOB_FOLDER TIME: make /new look like a fresh container. What is written there stays in memory.
enter() {
    date -s "@$2" >/dev/null
    mount -t tmpfs -o size=100% scratch /scratch
    layer /host /new root
    layer "/host$1/job" /new/job job
    mkdir -p /new/opt/rvwheels/inbox /new/home/tester
    chown $user:$user /new/job /new/home/tester
    mount --bind "/host$1/inbox" /new/opt/rvwheels/inbox
    for part in proc sys dev; do mount --bind /$part /new/$part; done
    mount -t devpts devpts /new/dev/pts
    mount -t tmpfs shm /new/dev/shm
    sed -i "1i tester:x:$user:$user::/home/tester:/bin/bash" /new/etc/passwd
    echo "tester:x:$user:" >>/new/etc/group
    rm -f /new/etc/hosts /new/etc/resolv.conf
    printf '127.0.0.1 localhost rvwheels\n::1 localhost\n' >/new/etc/hosts
    echo 'nameserver 10.0.2.3' >/new/etc/resolv.conf
}

# run FOLDER VARIABLE=VALUE… COMMAND…
run() {
    folder=$1
    shift
    echo 0 >/proc/self/oom_score_adj
    exec nsenter -r/new "-w/new$folder" -S $user -G $user -- /usr/bin/env -i -- "$@"
}

leave() {
    for process in /proc/[0-9]*; do
        if [ "$process/root" -ef /new ]; then kill -9 "${process#/proc/}" || true; fi
    done
    umount -l /new /scratch
}

# A pipe in between, since a port can be opened only once, and scripts open /dev/stderr.
echo -1000 >/proc/self/oom_score_adj
until [ -e /dev/vport*p1 ]; do sleep 0.01; done
exec 3<>"$(echo /dev/vport*p1)"
mkfifo -m 666 /output
cat /output >&3 &
exec 4>/output

# The shell would add a line of its own about a command that dies of a signal.
exec 2>/dev/null
set +e
while read -r token request <&3; do
    : >/crashes
    (
        exec </dev/null >&4 2>&4 3>&- 4>&-
        set -e
        . "/host$request"
    )
    code=$? kills=0 crashes=
    if [ $code != 0 ]; then
        kills=$(dmesg -c | grep -c 'Out of memory: Killed')
        crashes=$(tail -n 10 /crashes | tr '\n' '\t')
    fi
    echo "$token$code $kills $crashes" >&4
done
