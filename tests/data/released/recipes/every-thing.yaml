# Every field of a recipe, and every kind of source.
name: Every_Thing
license: MIT OR Apache-2.0
notes: |
  Two
  lines.
deprecated: upstream ships riscv64 wheels
image: localhost/images/riscv64:2026.01.02-1
pythons: [cp313, cp314t]
source:
  git: https://example.org/everything.git
  tag: v{version}
  submodules: true
  subdir: python
resources:
  checkout: {git: "https://example.org/lib.git", commit: 1111111111111111111111111111111111111111, submodules: true}
  archive: {url: "https://example.org/data.tar.gz", sha256: 2222222222222222222222222222222222222222222222222222222222222222}
system-packages: &packages
  apt: [libyaml-dev]
  dnf: [libyaml-devel]
  disable-repos: [epel]
extra-indexes: ["https://example.org/simple"]
env: {SWITCH: ON, ANSWER: no, MINOR: 3.10, CFLAGS: -I$PREFIX/include}
build:
  driver: script
  kind: abi3
  network: true
  emulate-python: true
  rust: stable
  requires: ["companion=={version}"]
  config-settings: {one: a, several: [b, c]}
  before-all: echo all
  before-each: echo each
  run: pip wheel --no-build-isolation -w "$WHEEL_DIR" .
repair:
  exclude: ["libcuda*"]
  strip: true
licenses:
  files: {LICENSE.lib: $RESOURCES_DIR/checkout/LICENSE}
  libraries:
    "libfoo*": {license: LGPL-2.1-only, file: $PREFIX/COPYING}
audit:
  allow: {isa-baseline: chosen at run time}
test:
  imports: [every_thing._core]
  requires: [pytest>=8]
  sources: [tests]
  system-packages:
    <<: *packages
    apt: [file]
  env: {SLOW: 0}
  network: true
  run: pytest tests
limits: {timeout: 45m, jobs: 3, memory: 8G, native: true}
versions:
  1.10:
    commit: 3333333333333333333333333333333333333333
    tag: release-1-10
    warning: Crashes on import.
    env: {SWITCH: OFF}
    pythons: [cp313]
  2.0+cpu:
    source: {url: "https://example.org/everything-{version}.tar.gz"}
    sha256: 4444444444444444444444444444444444444444444444444444444444444444
    build: {driver: cibuildwheel, kind: per-python, run: ""}
  "3.0":
    source: {path: src/everything}
    build: {driver: pep517, kind: py3-none, run: ""}
