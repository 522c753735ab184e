#!/bin/sh
# Print a hash of all that these drivers make of the probe: drivers.sh GCC G++
set -eu
mkdir /tmp/twin-check
cd /tmp/twin-check
cp "${0%/*}"/probe.c "${0%/*}"/probe.cpp .
echo 'la a0, elsewhere' >probe.S

"$1" -O2 -g -c probe.c -o plain.o
"$1" -O2 -fPIC -pthread -fopenmp -flto -frandom-seed=1 -c probe.c -o lto.o
"$1" -fPIC -c probe.S -o assembly.o
"$2" -E -dD probe.cpp -o c++.i
sha256sum ./*.o c++.i
