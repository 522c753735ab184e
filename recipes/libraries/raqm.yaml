name: raqm
license: MIT
source: {debian: raqm}
versions:
  "0.10.2": {sha256: "3e936f2c4e585c3168dbe121fcb7d6c55702027c68e491076381da5c4060559c"}
libraries: [harfbuzz]
system-packages: {apt: [libfribidi-dev], dnf: [fribidi-devel]}
