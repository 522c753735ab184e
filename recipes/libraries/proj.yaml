name: proj
license: MIT
source: {debian: proj}
versions:
  "9.6.0": {sha256: "d8cae521c311c39513193657e75767f7cfbf2f91bd202fcd4a200028d3b57e14"}
libraries: [curl, tiff]
system-packages:
  apt: [libsqlite3-dev, sqlite3]
  dnf: [sqlite-devel, sqlite]
build:
  # The program `proj` stays, since builds ask it for the version.
  options:
    - -DBUILD_APPS=OFF
    - -DBUILD_PROJ=ON
    - -DCMAKE_UNITY_BUILD=ON
