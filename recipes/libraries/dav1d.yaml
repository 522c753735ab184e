name: dav1d
license: BSD-2-Clause
source: {debian: dav1d}
versions:
  "1.5.1": {sha256: "401813f1f89fa8fd4295805aa5284d9aed9bc7fc1fdbe554af4292f64cbabe21"}
build:
  options:
    - -Ddefault_library=static
    - -Denable_asm=false  # its RISC-V code is for the vector extension
    - -Denable_tools=false
    - -Denable_tests=false
