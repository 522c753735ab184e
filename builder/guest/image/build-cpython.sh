#!/bin/bash
# Compile /job/source.tar into /tmp/python.tar. Arguments: the prefix, then options for configure.
set -euo pipefail
prefix=$1
shift
mkdir /job/source
cd /job/source
tar -xf /job/source.tar --strip-components=1 --no-same-owner
./configure --prefix="$prefix" --disable-shared --disable-test-modules --without-ensurepip "$@"
make -j"$JOBS"
# The host compiles the library's bytecode later, and much faster.
make install DESTDIR=/job/root COMPILEALL_OPTS="-r 0"

cd "/job/root$prefix"
ln -s python3 bin/python
find . -name 'libpython*.a' -delete
find . -name __pycache__ -prune -exec rm -r {} +
strip bin/python3 lib/python3*/lib-dynload/*.so
tar -cf /tmp/python.tar -C /job/root "${prefix#/}"
