name: brotli
license: MIT
versions:
  "1.2.1": {sha256: "02b2f7b5a83485efe448a44ddf7983def05c3bb1dcf917d4f7154070260e13de"}
test:
  suite: true
  run: python -c "import brotli; assert brotli.decompress(brotli.compress(b'riscv' * 99)) == b'riscv' * 99"
