name: ruamel.yaml.clibz
license: MIT
versions:
  "0.3.7": {sha256: "2be85214793cfc787eb12380fa3226e10cd7727b24551c3067c173d66c9bedd9"}
test: {requires: [ruamel.yaml]}
