name: lz4
license: BSD-3-Clause
versions:
  "4.4.5": {sha256: "5f0b9e53c1e82e88c10d7c180069363980136b9d7a8306c4dca4f760d60c39f0"}
test:
  suite: true
  suite-timeout: 2m
  run: python -c "from lz4 import frame; assert frame.decompress(frame.compress(b'riscv' * 99)) == b'riscv' * 99"
