name: bitarray
license: PSF-2.0
versions:
  "3.13.0": {sha256: "b022a531f1010e01f9d7336760243429684f05e2499d5c4c2ce29edb08f30e53"}
test:
  run: python -c "import bitarray, sys; sys.exit(not bitarray.test().wasSuccessful())"
