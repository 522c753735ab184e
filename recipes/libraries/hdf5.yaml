name: hdf5
license: BSD-3-Clause
source: {debian: hdf5}
versions:
  "1.14.5": {sha256: "71cdb04c151ef4e8a7f88907adfc4f3b75afd44e96fbd55775e1c9d7c4e7c112"}
libraries: [libaec]
build:
  options:
    - -DBUILD_STATIC_LIBS=OFF
    - -DHDF5_BUILD_TOOLS=OFF
    - -DHDF5_BUILD_UTILS=OFF
    - -DHDF5_BUILD_EXAMPLES=OFF
    - -DHDF5_ENABLE_Z_LIB_SUPPORT=ON
    - -DHDF5_ENABLE_SZIP_SUPPORT=ON
    - -DLIBAEC_PACKAGE_NAME=libaec  # or SZIP is not found, and left out in silence
    - -DCMAKE_C_STANDARD_LIBRARIES=-lsz  # or it is found, and not linked
    - -DHDF5_ENABLE_EMBEDDED_LIBINFO=OFF  # it would hold the build's time and kernel
