# Debian testing's GCC 14 under /opt, no dpkg, and the libraries in /usr/lib64.
mkdir /opt/gcc /usr/lib64
cp -a /stage/usr/bin /stage/usr/lib /stage/usr/libexec /stage/usr/include /opt/gcc
for name in gcc cc riscv64-linux-gnu-gcc; do ln -sf /opt/gcc/bin/riscv64-linux-gnu-gcc-14 /usr/bin/$name; done
for name in g++ c++ riscv64-linux-gnu-g++; do ln -sf /opt/gcc/bin/riscv64-linux-gnu-g++-14 /usr/bin/$name; done
ln -s /opt/gcc/bin/riscv64-linux-gnu-gfortran-14 /usr/bin/gfortran
for name in ar nm ranlib; do ln -sf /opt/gcc/bin/riscv64-linux-gnu-gcc-$name-14 /usr/bin/riscv64-linux-gnu-gcc-$name-14; done
ln -s /usr/lib64 /opt/gcc/lib/riscv64-linux-gnu
rm -r /usr/lib/gcc /usr/libexec/gcc /usr/include/c++ /usr/include/riscv64-linux-gnu/c++
rm -r /usr/bin/dpkg* /var/lib/dpkg
echo /usr/lib64 >/etc/ld.so.conf.d/00-lib64.conf
python3.13 -c '
import os
os.rename("/usr/lib64", "/usr/empty")
import shutil
shutil.copytree("/usr/lib/riscv64-linux-gnu", "/usr/lib64", symlinks=True)
shutil.rmtree("/usr/lib/riscv64-linux-gnu")
os.symlink("../lib64", "/usr/lib/riscv64-linux-gnu")'
ldconfig
