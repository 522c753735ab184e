#!/bin/bash
# Install the packages in /stage, which the host chose with all their dependencies.
source "${0%/*}/dpkg.sh"
unpack --auto-deconfigure /stage/*.deb
dpkg --force-confdef --force-confold --configure --pending
if ! grep -rqs '^[^#]*[a-z]-security' /etc/apt/sources.list /etc/apt/sources.list.d; then
    install -D -m 644 /stage/security.list /etc/apt/sources.list.d/security.list
fi
