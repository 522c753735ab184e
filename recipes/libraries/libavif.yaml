name: libavif
license: BSD-2-Clause
source: {debian: libavif}
versions:
  "1.2.1": {sha256: "9c859c7c12ccb0f407511bfe303e6a7247f5f6738f54852662c6df8048daddf4"}
libraries: [aom, dav1d]
system-packages: {apt: [libwebp-dev], dnf: [libwebp-devel]}
build:
  options:
    - -DAVIF_CODEC_AOM=SYSTEM
    - -DAVIF_CODEC_AOM_DECODE=OFF
    - -DAVIF_CODEC_DAV1D=SYSTEM
    - -DAVIF_LIBSHARPYUV=SYSTEM
    - -DAVIF_LIBYUV=OFF
