name: chardet
license: "0BSD"
versions:
  "7.8.0": {sha256: "6151f924ce02ecd5309740338e8b20968dfdc275ddaa2aa7fc8541ef2c208935"}
env: {HATCH_BUILD_HOOK_ENABLE_MYPYC: "1"}
audit:
  allow: {upstream-module: "only the modules that mypyc compiles are timed"}
