name: caio
license: Apache-2.0
versions:
  "1.0.1": {sha256: "7a71249332b24f2aea622739aca7a658fe21cedacfea5673bebbbd1933474758"}
test:
  requires: [pytest, aiomisc-pytest, pytest-rerunfailures]
  sources: [tests]
  run: pytest -q tests
