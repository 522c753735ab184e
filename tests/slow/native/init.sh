#!/busybox sh
# Process 1 of the riscv64 machine: mount its disk, run /share/command there, and power off.
set -e
/busybox mkdir -p /proc /new
/busybox mount -t proc proc /proc
for module in /*.ko; do insmod "$module"; done
mount -t devtmpfs devtmpfs /dev
mount -t ext4 /dev/vda /new
mkdir -p /new/share /dev/pts /dev/shm
mount -t 9p -o trans=virtio,msize=512000 share /new/share
mount --move /dev /new/dev
mount -t devpts devpts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs run /new/run
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
hostname board
ip link set lo up
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
ip route add default via 10.0.2.2
echo 'nameserver 10.0.2.3' >/new/etc/resolv.conf
echo '127.0.0.1 localhost board' >/new/etc/hosts
cp /busybox /new/run/busybox
# Not chroot: a container runtime can only pivot from a real root.
exec switch_root -c /dev/console /new /bin/bash -c '
    ln -s /proc/self/fd /dev/fd
    bash -e -o pipefail /share/command </dev/null >/share/output 2>&1
    echo $? >/share/status
    sync
    /run/busybox poweroff -f'
