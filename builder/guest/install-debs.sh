#!/bin/bash
# Install the packages in /stage, which the host chose with all their dependencies.
source "${0%/*}/dpkg.sh"
unpack --auto-deconfigure /stage/*.deb
dpkg --force-confdef --force-confold --configure --pending
