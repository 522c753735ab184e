#!/bin/sh
# Compile and run a probe. With "bytes", also print a hash of everything made. Each line ends in its own name.
set -eu
mkdir /tmp/twin-check
cd /tmp/twin-check
cp "${0%/*}"/probe.c "${0%/*}"/probe.cpp .

g++ -O2 -g -c probe.cpp -o c++.o &
gcc -O2 -g -fPIC -c probe.c -o c.o
gcc -O2 -flto -frandom-seed=1 -c probe.c -o lto.o
lto=lto.o
# Not every image's own `ar` can index such an object.
if [ "$1" = bytes ]; then
    lto=liblto.a
    ar rcs $lto lto.o
fi
wait $!
g++ -O2 -flto c++.o $lto -o lto-program &
g++ c++.o c.o -o program -latomic
if [ "$1" = bytes ]; then
    gcc -E probe.c -o c.i
    g++ -E probe.cpp -o c++.i
    gcc -shared c.o -o library.so
    strip library.so
fi
wait $!
./program
./lto-program
echo "$(uname -m) machine"
[ "$1" != bytes ] || sha256sum c.o c++.o program c.i c++.i lto-program library.so
