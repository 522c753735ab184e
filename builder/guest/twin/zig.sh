#!/bin/bash
# Stands in for Zig. Where a build names no target, it gets manylinux on rv64gc, whichever CPU Zig runs on.
folder=$(dirname "$(readlink -f "$0")")
own=$folder/zig-riscv64 fast=$folder/zig-twin
[[ -x $fast ]] || fast=$own
target=riscv64-linux-gnu.2.39
# Only for its own machine does Zig search the system's folders.
system=()
for headers in /usr/local/include /usr/include/riscv64-linux-gnu /usr/include; do
    [[ " $* " == *"$headers "* ]] || system+=(-idirafter "$headers")
done
for libraries in /usr/local/lib /usr/lib64 /usr/lib/riscv64-linux-gnu; do
    [[ ! -d $libraries ]] || system+=("-L$libraries")
done

case " $* " in
*[\ =]native[\ -]*) exec "$own" "$@" ;;
*" -target "* | *" --target"[\ =]* | *" -Dtarget="*) exec "$fast" "$@" ;;
esac
case $1 in
build-exe | build-lib | build-obj | cc | c++) exec "$fast" "$1" -target $target "${system[@]}" "${@:2}" ;;
ar | objcopy | ranlib | version) exec "$fast" "$@" ;;
build)
    # A build script may want a library of the system, or a program of its own that links one.
    if grep -qs standardTargetOptions build.zig; then
        "$fast" build -Dtarget=$target "${@:2}" && exit
        echo "rvwheels: zig build is tried again without a target, under emulation" >&2
    fi
    ;;
esac
exec "$own" "$@"
