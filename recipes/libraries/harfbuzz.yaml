name: harfbuzz
license: MIT-Modern-Variant
source: {debian: harfbuzz}
versions:
  "10.2.0": {sha256: "620e3468faec2ea8685d32c46a58469b850ef63040b3565cde05959825b48227"}
system-packages: {apt: [libfreetype-dev], dnf: [freetype-devel]}
build:
  system: cmake
  # Without GLib and Graphite, which a distribution's HarfBuzz brings, and which are under the LGPL.
  options: [-DHB_HAVE_FREETYPE=ON, -DHB_BUILD_SUBSET=OFF]
