name: tiff
license: libtiff
source: {debian: tiff}
versions:
  "4.7.0": {sha256: "2b8b5c4e79cb2a4651796602e45d6179b7f18bc283feab417b8e881ef7e81862"}
system-packages:
  apt: [libjpeg-dev, liblzma-dev, libwebp-dev, libzstd-dev]
  dnf: [libjpeg-turbo-devel, xz-devel, libwebp-devel, libzstd-devel]
build:
  options:
    - -Djbig=OFF  # it is under the GPL
    - -Dlerc=OFF
    - -Dlibdeflate=OFF
    - -Dcxx=OFF
    - -Dtiff-tools=OFF
    - -Dtiff-tests=OFF
    - -Dtiff-contrib=OFF
    - -Dtiff-docs=OFF
