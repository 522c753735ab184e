#!/bin/sh
# Install those of the named Debian packages that are missing, through sudo unless this is root.
set -eu
command -v apt-get >/dev/null || { echo "error: this needs Debian or Ubuntu, for: $*" >&2; exit 3; }
missing=
for package; do
    state=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) || true
    [ "$state" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo

apt() {
    sh "$(dirname "$0")/../builder/containers/data/wait-for-apt.sh"
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

echo "installing with apt:$missing" >&2
apt update || true # one broken source must not stand in the way when the others have the packages
apt install -y --no-install-recommends $missing >/dev/null
