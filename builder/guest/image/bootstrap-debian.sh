#!/bin/bash
# Turn the unpacked essential packages into a real Debian system, and install the rest.
# /stage/essential and /stage/rest hold the packages.
source "${0%/*}/dpkg.sh"

cat >/etc/dpkg/dpkg.cfg.d/rvwheels <<'END'
force-unsafe-io
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*
END
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
mkdir -p /var/lib/dpkg
: >/var/lib/dpkg/status

# base-files needs an awk and the user database before either is installed.
ln -s mawk /usr/bin/awk
dpkg --force-depends --install /stage/essential/base-passwd_*.deb
dpkg --force-depends --install /stage/essential/base-files_*.deb
unpack /stage/essential/*.deb
rm /usr/bin/awk
dpkg --force-depends --configure mawk
dpkg --force-depends --configure --pending

unpack /stage/rest/*.deb
dpkg --configure --pending
rm -rf /usr/share/{info,locale,man}/* /var/cache/debconf/*-old /var/log/*.log
