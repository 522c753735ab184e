# Above all.
format: 1
name: tiny  # Beside a field.
source-code: source
license: MIT
comment: About the package.
warning: Slow on boards.
versions:
  "0.9":
    comment: Never released.
    warning: Do not use it.
  # Above a version.
  "1.0":
    license: MIT
    files:
      - filename: tiny-1.0-py3-none-manylinux_2_31_riscv64.manylinux_2_39_riscv64.whl
        url: file:///tmp/workspace/target/files/tiny/tiny-1.0-py3-none-manylinux_2_31_riscv64.manylinux_2_39_riscv64.whl
        sha256: 5179fc78e93f86a9cbb95e21b2a2a4e27131596e7cb87e8eb53c586a2cc3f35c
        size: 7875
        requires-python: '>=3.11'
        upload-time: '2026-12-26T04:27:33Z'
        metadata-sha256: f784ea51ca6e2d2ccba10491fbcf8577b5c60a8aa74074c3363de5f4a63b6215
        yank-reason: counts wrongly
    sources:
      - filename: foo.c
        url: file:///tmp/workspace/target/sources/tiny/1.0/foo.c
        sha256: 2c8663ca71c25fd4d897e36a93c90de3b433c873367a065319d6c97493616402
        size: 9
    sources-withheld:
      libbar: offered on request
  "1.1":
    license: MIT
    patches:
      - 0001-count.patch
    files:
      - filename: tiny-1.1-1-py3-none-manylinux_2_31_riscv64.manylinux_2_39_riscv64.whl
        url: https://example.org/wheels/files/tiny/tiny-1.1-1-py3-none-manylinux_2_31_riscv64.manylinux_2_39_riscv64.whl
        sha256: 0414e664af46e1055580c351383bf19c9e2c347e9c7b9afa701addc9cdf45930
        size: 7990
        requires-python: '>=3.11'
        upload-time: '2026-12-26T04:27:34Z'
        metadata-sha256: 3afcee4b1e5c49e24591456e1d9bb27f72c30c21ebd76b2ff880608a945b3afd
    sources:
      - filename: foo.c
        url: https://example.org/wheels/sources/tiny/1.1/foo.c
        sha256: 2c8663ca71c25fd4d897e36a93c90de3b433c873367a065319d6c97493616402
        size: 9
    sources-withheld:
      libbar: offered on request
