name: tiny
license: MIT
image: debian
pythons: [cp313]
source: {git: source, tag: "v{version}"}
resources:
  lib: {git: lib, commit: "46db4b0a5e5de635aaf6bdc8bd85b0c046d33a1e"}
build:
  driver: script
  kind: py3-none
  requires: [pure]
  run: |
    mkdir -p tiny "$PREFIX/lib"
    for name in foo bar; do
      echo "int $name;" | gcc -shared -fPIC -xc -Wl,-soname,lib$name.so -o "$PREFIX/lib/lib$name.so" -
    done
    gcc -shared -fPIC -I"$RESOURCES_DIR/lib" -Wl,-z,execstack,--no-as-needed -o tiny/libtiny.so tiny.c -lfoo -lbar
    bash -e pack.sh tiny
licenses:
  libraries:
    "libfoo*": {license: LGPL-2.1-only, file: LICENSE}
    "libbar*": {license: GPL-2.0-only, file: LICENSE}
audit:
  allow: {executable-stack: nothing loads it}
test:
  imports: [tiny]
  requires: [pure]
  run: grep -x sound "$VIRTUAL_ENV"/lib/python*/site-packages/tiny/state
versions:
  "1.0": {commit: "66863188b06a72f14ba52f032d8272ad45aaf5ac"}
  "1.1": {commit: "0fc0485ed6e8a0dadb1952fddc082acd49ba2298"}
