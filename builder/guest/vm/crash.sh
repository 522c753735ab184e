# The kernel runs this while a crashed process still exists: crash.sh PROCESS THREAD SIGNAL NAME
# It adds a line to /crashes: SIGNAL|NAME|INSTRUCTION|OFFSET|FILE, the last three as far as they are known.
process=/proc/$1/task/$2 signal=$3 name=$(echo "$4" | tr -d '|\t')

locate() {
    offset=$pc file=
    while read -r range _ start _ _ path; do
        if [ $pc -ge $((0x${range%-*})) ] && [ $pc -lt $((0x${range#*-})) ] && [ "$path" ]; then
            offset=$((pc - 0x${range%-*} + 0x$start)) file=${path#/new}
        fi
    done <$process/maps
}

set -- $(sed 's/.*) //' $process/stat)
stack=${27} pc=${28}
locate
# Python's faulthandler catches the signal and raises it again. The first pc is then in a signal frame on
# the stack: a siginfo with a code of the kernel's, a ucontext that starts with zeros, and at 304 the pc.
case $file in */libc.so*)
    first=$(dd if=$process/mem bs=16 skip=$((stack / 16)) count=256 | hexdump -v -e '4/4 "%08x " "\n"' |
        awk -v signal="$(printf %08x $signal)" '
            $1 == signal && $2 == "00000000" && $3 ~ /^0000000[1-9]$/ && !frame { frame = NR }
            frame && NR == frame + 8 && $0 !~ /^[0 ]*$/ { frame = 0 }
            frame && NR == frame + 19 { print "0x" $2 $1; exit }')
    pc=$((${first:-$pc}))
    locate
esac
word=$(dd if=$process/mem bs=1 skip=$pc count=4 | hexdump -e '1/4 "%08x"')
echo "$signal|$name|$word|$offset|$file" >>/crashes
