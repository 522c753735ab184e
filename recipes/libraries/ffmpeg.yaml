name: ffmpeg
license: LGPL-2.1-or-later
source: {debian: ffmpeg}
versions:
  "7.1.6": {sha256: "d1406dea139dba8b99409d78222272fe25fe30cc5dad7e11c70874f45e4ed17f"}
libraries: [dav1d]
system-packages:
  apt: [libdrm-dev, libssl-dev, libvpx-dev, zlib1g-dev]
  dnf: [libdrm-devel, openssl-devel, libvpx-devel, zlib-devel]
build:
  # Without the parts under the GPL, and the many libraries that a distribution's FFmpeg brings.
  # Its RISC-V assembly is off too, since some of it uses instructions that rv64gc lacks.
  run: |
    ./configure --prefix="$PREFIX" --enable-{shared,pic} \
      --disable-{asm,autodetect,avdevice,avfilter,debug,doc,programs,static} \
      --enable-{iconv,libdav1d,libdrm,libvpx,openssl,v4l2-m2m,zlib}
    make -j"$JOBS" install-libs install-headers
