name: zope.interface
license: ZPL-2.1
versions:
  "8.7": {sha256: "0b47b62e8d0d99b24bcdd32f4f2120425e5019c3bee2ad69a0e1d75737487a96"}
test:
  requires: [zope.event, zope.testing]
  env: {PURE_PYTHON: "0"}  # insist on the C code
  run: python -m unittest discover -s "$(python -c 'import zope.interface as z; print(z.__path__[0])')" -t "$(python -c 'import site; print(site.getsitepackages()[0])')"
