# Sourced by the scripts that install Debian's packages. Their argument, if any, is the folder of a dpkg for
# the host's CPU. That takes riscv64 for a foreign architecture, which is of no account while it only unpacks.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH=${1:+$1/helpers:}$PATH
unpacker=${1:+$1/usr/bin/}dpkg

unpack() {
    "$unpacker" --force-architecture,depends --no-triggers --unpack "$@"
}
