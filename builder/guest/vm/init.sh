#!/busybox sh
# Process 1 of the virtual machine. /host is the container that QEMU runs in, read-only.
set -e
/busybox mkdir -p /proc /sys /dev /host /new /scratch
/busybox mount -t proc proc /proc
# From here on BusyBox finds its own commands, through /proc/self/exe.
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /*.ko; do
    case $module in *virtio_net.ko | *failover.ko | *dimlib.ko) [ "$network" ] || continue ;; esac
    insmod "$module"
done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
. /host/opt/rvwheels/guest/vm/serve.sh
