#!/bin/sh
# Wait, ten minutes at most, while another program holds apt's lock on its lists or its downloads.
# DPkg::Lock::Timeout makes apt wait for dpkg's lock alone; at these two it gives up at once.
set -eu
eval "$(apt-config shell lists Dir::State::lists/d archives Dir::Cache::archives/d)"

# Only root may open the lock files, but anyone can find their inodes in the kernel's list.
is_locked() {
    for inode in $(stat -c %i "${lists}lock" "${archives}lock" 2>/dev/null); do
        ! grep -q "WRITE .*:$inode " /proc/locks || return 0
    done
    return 1
}

for second in $(seq 600); do
    is_locked || break
    [ "$second" != 1 ] || echo "waiting for another program to release apt's lock" >&2
    sleep 1
done
