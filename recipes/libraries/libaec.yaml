name: libaec
license: BSD-2-Clause
source: {debian: libaec}
versions:
  "1.1.3": {sha256: "8f2d65a34f2d9155e30defada470a1ad8d85eb727e2ea15fbf083d4aa560636d"}
