# Run a command again, in silence, and print the native frames of its last crash: backtrace.sh COMMAND...
# It needs no debugger, and so works under QEMU, in the virtual machine and on a board alike.
folder=$(mktemp -d)
gcc -shared -fPIC -DREPORT="\"$folder/frames\"" "${0%/*}/backtrace.c" -o "$folder/backtrace.so" || exit 0
LD_PRELOAD="$folder/backtrace.so $LD_PRELOAD" "$@" >/dev/null 2>&1
[ -s "$folder/frames" ] || exit 0
head -n 12 "$folder/frames" | while read -r address file; do
    addr2line --functions --demangle --pretty-print --exe="$file" "$address" 2>/dev/null |
        sed 's/ at [^ ]*:?$//; s/ *??:0$//; s/ (discriminator .*//' | { read -r place; echo "$place in ${file##*/}"; }
done
