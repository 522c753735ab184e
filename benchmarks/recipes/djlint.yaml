name: djlint
license: GPL-3.0-or-later
versions:
  "1.54.9": {sha256: "6bad4d137a654c4aa1b7cfc9badb9dc040b7b1446475a550627b0905e4d3eed2"}
env: {HATCH_BUILD_HOOK_ENABLE_MYPYC: "1"}
