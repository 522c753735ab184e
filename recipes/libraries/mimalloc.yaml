name: mimalloc
license: MIT
source: {debian: mimalloc}
versions:
  "3.7.3": {sha256: "af5dd5eda02a33e607022153619f9469e16bc7c2ad6de7165d5e4f2b8165eaed"}
build:
  options:
    # A distribution's mimalloc replaces malloc and takes static TLS. A library that Python loads late must do neither.
    - -DMI_OVERRIDE=OFF
    - -DMI_LOCAL_DYNAMIC_TLS=ON
    - -DMI_NO_OPT_ARCH=ON  # or it may use more than rv64gc
    - -DMI_HAS_SYS_HWPROBEH=OFF  # that function of glibc is newer than manylinux allows, and the system call does the same
    - -DMI_BUILD_STATIC=OFF
    - -DMI_BUILD_OBJECT=OFF
    - -DMI_BUILD_TESTS=OFF
