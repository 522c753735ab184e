#!/bin/bash
# Install the packages in /stage, which the host chose with all their dependencies.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive LC_ALL=C
dpkg --force-depends --auto-deconfigure --unpack /stage/*.deb
dpkg --force-confdef --force-confold --configure --pending
