name: curl
license: curl
source: {debian: curl}
versions:
  "8.14.1": {sha256: "6766ada7101d292b42b8b15681120acd68effa4a9660935853cf6d61f0d984d4"}
system-packages:
  apt: [libssl-dev, libnghttp2-dev]
  dnf: [openssl-devel, libnghttp2-devel]
build:
  # Without LDAP, SSH and Kerberos, for which a distribution's libcurl brings some twenty libraries.
  options:
    - -DCURL_DISABLE_LDAP=ON
    - -DUSE_LIBRTMP=OFF
    - -DCURL_USE_LIBPSL=OFF
    - -DCURL_USE_LIBSSH2=OFF
    - -DUSE_LIBIDN2=OFF
    - -DCURL_BROTLI=OFF
    - -DCURL_ZSTD=OFF
    - -DCURL_CA_FALLBACK=ON
    - -DBUILD_CURL_EXE=OFF
    - -DBUILD_EXAMPLES=OFF
    - -DBUILD_LIBCURL_DOCS=OFF
    - -DBUILD_MISC_DOCS=OFF
    - -DENABLE_CURL_MANUAL=OFF
