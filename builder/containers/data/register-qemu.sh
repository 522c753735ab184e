#!/bin/sh
# Register QEMU for riscv64 programs with the F flag, as systemd-binfmt would at boot.
# Arguments: the folders that may hold qemu-riscv64.conf.
set -eu
binfmt=/proc/sys/fs/binfmt_misc
[ -e $binfmt/register ] || mount -t binfmt_misc binfmt_misc $binfmt
for folder; do
    [ -f "$folder/qemu-riscv64.conf" ] || continue
    [ ! -e $binfmt/qemu-riscv64 ] || echo -1 >$binfmt/qemu-riscv64
    grep '^:' "$folder/qemu-riscv64.conf" | sed '/:[A-Z]*F[A-Z]*$/!s/$/F/' >$binfmt/register
    exit 0
done
echo "qemu-riscv64.conf is in none of: $*" >&2
exit 1
