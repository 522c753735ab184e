name: freetds
license: LGPL-2.0-or-later
source: {debian: freetds}
versions:
  "1.5.5": {sha256: "2675ae3212057d6d107c34c2795c0c524232286840a4194609694b33d3d68244"}
system-packages:
  apt: [gettext, libkrb5-dev, libssl-dev]
  dnf: [gettext-devel, krb5-devel, openssl-devel]
build:
  system: autotools
  options:
    - --enable-msdblib
    - --enable-krb5
    - --with-openssl
    - --sysconfdir=/etc/freetds  # where users keep freetds.conf
    - --disable-odbc
    - --disable-apps
    - --disable-server
    - --disable-pool
