#!/bin/sh
# `drop-in.sh COMMANDS` runs a project's commands for cibuildwheel, which expect the manylinux image and a network.

# What they install is in the image already. A package manager that could not work here only says so.
stand_ins=/tmp/rvwheels-installers
mkdir -p "$stand_ins"
for manager in yum dnf microdnf apt-get apt; do
    if command -v "$manager" >/dev/null; then
        [ -n "${PIP_NO_INDEX-}" ] || continue  # it is set exactly when there is no network
    else
        case $manager in apt*) continue ;; esac  # scripts ask for it to tell the systems apart
    fi
    printf '#!/bin/sh\necho "rvwheels: skipped %s $*: system packages are installed beforehand" >&2\n' \
        "$manager" >"$stand_ins/$manager"
    chmod +x "$stand_ins/$manager"
done

PATH="$stand_ins:$PATH" exec sh -c "$1"
