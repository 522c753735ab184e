name: contourpy
license: BSD-3-Clause
versions:
  "1.4.0": {sha256: "20156f5a1ac4f8ce02656e39a61e82164a3d359796dc8026f75b062783d500e1"}
