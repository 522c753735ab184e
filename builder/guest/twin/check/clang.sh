#!/bin/sh
# Compile and run the probe: clang.sh bytes|output CLANG [LINKER_FLAG]. Each line ends in its own name.
set -eu
mkdir /tmp/twin-check
cd /tmp/twin-check
cp "${0%/*}"/probe.c "${0%/*}"/probe.cpp .

"$2" --driver-mode=g++ -O1 -c probe.cpp -o c++.o
"$2" -O2 -g -fPIC -c probe.c -o c.o
"$2" --driver-mode=g++ ${3:-} c++.o c.o -o program -latomic
./program
echo "$("$2" -dumpmachine) machine"
[ "$1" != bytes ] || sha256sum c.o c++.o program
