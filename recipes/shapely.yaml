name: shapely
license: BSD-3-Clause
versions:
  "2.2.0": {sha256: "e8865e553d874a1ec4a032057ea81fca9def37b188cd8fb550af3b3480b3f88c"}
system-packages:
  apt:
    - libgeos-dev  # upstream's wheel bundles libgeos_c
  dnf:
    - geos-devel
test:
  requires: [pytest]
  run: pytest -q --pyargs shapely.tests
