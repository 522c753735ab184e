name: libheif
license: LGPL-3.0-or-later
source: {debian: libheif}
versions:
  "1.23.7": {sha256: "f7483e818503ea6224c8863e4a56ac02c7089021a98472c811c12aa19faf2475"}
libraries: [libde265]
build:
  options:
    - -DENABLE_PLUGIN_LOADING=OFF  # a wheel has no folder of plug-ins, so the codec is linked
    - -DWITH_EXAMPLES=OFF
    - -DWITH_GDK_PIXBUF=OFF
    - -DBUILD_DOCUMENTATION=OFF
