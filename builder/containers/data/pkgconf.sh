#!/bin/sh
# Stands in for pkgconf, whose twin has the host's folders compiled in. Debian's personality file names riscv64's.
own=riscv64-linux-gnu
path=/usr/local/lib/$own/pkgconfig:/usr/local/lib/pkgconfig:/usr/local/share/pkgconfig
path=$path:/usr/lib/$own/pkgconfig:/usr/lib/pkgconfig:/usr/share/pkgconfig
exec @TWIN@ --personality=$own --define-variable=pc_path=$path \
    --define-variable=pc_system_libdirs=/lib:/lib/$own:/usr/lib:/usr/lib/$own "$@"
