#!/bin/bash
# Install the packages in /stage, which the host chose with all their dependencies.
# The argument is a folder of programs for the host's CPU, for dpkg to use in place of the image's.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive LC_ALL=C
PATH=${1:+$1:}$PATH dpkg --force-depends --auto-deconfigure --unpack /stage/*.deb
dpkg --force-confdef --force-confold --configure --pending
