name: qhull
license: Qhull
source: {debian: qhull}
versions:
  "2020.2": {sha256: "b5c2d7eb833278881b952c8a52d20179eab87766b00b865000469a45c1838b7e"}
build:
  options: [-DBUILD_STATIC_LIBS=OFF]
