# Builds the library in the current folder, and installs it to $PREFIX: `library.sh SYSTEM OPTION...`.
# The options come last, and so replace the defaults.
set -eu
system=$1
shift

case $system in
cmake)
    if command -v ninja >/dev/null; then export CMAKE_GENERATOR=Ninja; fi
    cmake -S . -B "$BUILD_DIR" -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
        -DBUILD_TESTING=OFF -DCMAKE_POLICY_VERSION_MINIMUM=3.5 "$@"
    cmake --build "$BUILD_DIR"
    cmake --install "$BUILD_DIR"
    ;;
meson)
    meson setup "$BUILD_DIR" --prefix="$PREFIX" -Dlibdir=lib -Dbuildtype=release "$@"
    meson compile -C "$BUILD_DIR" -j "$JOBS"
    meson install -C "$BUILD_DIR" --no-rebuild
    ;;
autotools)
    # Debian always makes configure again, so its patches may leave the shipped one behind.
    if [ ! -f configure ] || grep -qsE '^\+\+\+ .*(configure\.ac|Makefile\.am|\.m4)' debian/patches/*; then
        autoreconf --force --install
    fi
    # An old config.guess does not know riscv64.
    for name in config.guess config.sub; do
        find . -name "$name" -type f -exec cp "$(automake --print-libdir)/$name" {} \;
    done
    chmod +x configure
    ./configure --prefix="$PREFIX" --libdir="$PREFIX/lib" --disable-static "$@"
    make -j "$JOBS"
    make install
    ;;
esac
