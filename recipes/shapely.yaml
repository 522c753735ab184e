name: shapely
license: BSD-3-Clause
versions:
  "2.2.0": {sha256: "e8865e553d874a1ec4a032057ea81fca9def37b188cd8fb550af3b3480b3f88c"}
libraries: [geos]
test:
  requires: [pytest]
  run: pytest -q --pyargs shapely.tests
