name: libde265
license: LGPL-3.0-or-later
source: {debian: libde265}
versions:
  "1.1.3": {sha256: "554228bd17788c99a7e63b37ab5634722190e6e2bf60c1dcb01cef328e133905"}
build:
  options: [-DENABLE_SDL=OFF, -DENABLE_DECODER=OFF]  # that decoder is the program, and not the library
