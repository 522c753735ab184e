# What else sets the official image apart. /stage/base has its rpm packages, and /stage/cmake a wheel's files.
rm -r /usr/bin/apt* /usr/bin/cmake /usr/bin/ctest /usr/bin/cpack /usr/share/cmake-* /usr/bin/ninja

# Static Pythons under /opt/_internal, without bytecode or a libpython to link. dnf keeps the one that it loads.
find /usr/lib64/ /usr/lib/python3.* -name 'libpython3*' ! -name 'libpython3.13.so.1*' -delete
for minor in 13 14; do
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

rm -f /usr/lib/python3/dist-packages/dnf-plugins/local.py /usr/lib/python3/dist-packages/dnf-plugins/system_upgrade.py
mkdir -p /etc/dnf/vars /etc/rpm /etc/yum.repos.d /var/lib/rpm
echo 10 >/etc/dnf/vars/releasever
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
printf '[main]\ngpgcheck=0\nskip_if_unavailable=0\ntsflags=nodocs\n' >/etc/dnf/dnf.conf
rpm --install --force --excludedocs /stage/base/*.rpm
ldconfig
