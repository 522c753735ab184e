# What else sets the official image apart. /stage has its CPython 3.13 and CMake's wheel.
rm -r /usr/bin/cmake /usr/bin/ctest /usr/bin/cpack /usr/share/cmake-* /usr/bin/ninja

# Static Pythons under /opt/_internal, without bytecode or a libpython to link. dnf keeps the one that it loads.
find /usr/lib64/ /usr/lib/python3.* -name 'libpython3*' ! -name 'libpython3.13.so.1*' -delete
cp -a /stage/python/. /
rm -r /opt/python/cp313-cp313
ln -s /opt/_internal/cpython-3.13 /opt/python/cp313-cp313
for minor in 14 15; do
    [ -e /opt/python/cp3$minor-cp3$minor ] || continue
    name=python3.$minor prefix=/opt/_internal/cpython-3.$minor outer=/opt/python/cp3$minor-cp3$minor
    mkdir -p $prefix/bin $prefix/lib $prefix/include
    cp /usr/bin/$name $prefix/bin
    cp -a /usr/lib/$name $prefix/lib
    ln -s /usr/include/$name $prefix/include
    for link in python python3 $name; do ln -sf $prefix/bin/$name $outer/bin/$link; done
    sed -i "s|^home = .*|home = $prefix/bin|" $outer/pyvenv.cfg
done

mkdir -p /opt/_internal/pipx/venvs
cp -a /stage/cmake /opt/_internal/pipx/venvs
ln -s /opt/_internal/pipx/venvs/cmake/bin/cmake /usr/local/bin
find /opt/_internal /opt/python -name __pycache__ -prune -exec rm -r {} +

ln -s C.utf8 /usr/lib/locale/en_US.utf8
cp /etc/ssl/certs/ca-certificates.crt /opt/_internal/certs.pem
