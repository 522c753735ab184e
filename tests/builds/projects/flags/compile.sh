# Compile with many kinds of flags, and print a hash of each result.
set -eu
cp -r . /tmp/flags
cd /tmp/flags
mkdir out
for level in 0 1 2 3; do
    gcc -g -O$level -c plain.c -o out/c-O$level.o
    g++ -g -O$level -c plain.cpp -o out/c++-O$level.o
done
gcc -g -c hand.S -o out/assembly.o
gcc -O2 -fopenmp plain.c -o out/openmp -lm
gcc -O1 -g -fsanitize=address -c plain.c -o out/asan.o
gcc -O1 -g -fsanitize=undefined -c plain.c -o out/ubsan.o
gcc -O2 -finput-charset=latin1 -c plain.c -o out/latin1.o
gcc -O2 -flto -frandom-seed=1 -c plain.c -o lto.o
gcc-ar rcs liblto.a lto.o
gcc -O2 -flto liblto.a -o out/lto -lm
out/lto
echo "-O2 -flto liblto.a -o out/response-file -lm" >arguments
gcc @arguments
gcc -E -dD plain.c -o out/c.i
g++ -E plain.cpp -o out/c++.i
gcc -M plain.c -o out/dependencies.d

# The meaning of the search list must not change.
echo '#include <stdarg.h>' >freestanding.c
gcc -ffreestanding -E freestanding.c -o out/freestanding.i
if gcc -nostdinc -E freestanding.c -o /dev/null 2>/dev/null; then exit 1; fi
if g++ -nostdinc++ -E plain.cpp -o /dev/null 2>/dev/null; then exit 1; fi
mkdir -p root/usr/include
echo 'int from_the_sysroot;' >root/usr/include/stdio.h
echo '#include <stdio.h>' | gcc --sysroot=root -E - -o out/sysroot.i
echo '#include <stdio.h>' | C_INCLUDE_PATH=root/usr/include gcc -E - -o out/include-path.i

# A library that another needs is found through LD_LIBRARY_PATH.
mkdir libs
echo 'int inner(void) { return 0; }' | gcc -shared -fPIC -xc - -o libs/libinner.so
echo 'int inner(void); int outer(void) { return inner(); }' | gcc -shared -fPIC -xc - -Llibs -linner -o libouter.so
echo 'int outer(void); int main(void) { return outer(); }' | LD_LIBRARY_PATH=libs gcc -xc - -L. -louter -o out/indirect

cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo >/dev/null
cmake --build build >/dev/null
cp build/plain out/cmake
sha256sum out/*
echo "machine: $(uname -m) $(cat build/machine) $MACHTYPE $(echo 'all: ; @echo $(MAKE_HOST)' | make -f -)"
