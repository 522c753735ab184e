name: pyodbc
license: MIT-0
versions:
  "5.5.0": {sha256: "7a78873cac66b2857bf490a24a3e3aada24f839534e97c67e177f691e7d701ac"}
system-packages:
  apt:
    - unixodbc-dev  # Debian builds it with this, and the source includes sql.h
  dnf:
    - unixODBC-devel  # Debian builds it with this, and the source includes sql.h
test:
  suite: true
  system-packages: {apt: [libsqliteodbc], dnf: [sqliteodbc]}
  run: |
    python - <<'END'
    import pyodbc
    database = pyodbc.connect("Driver=SQLite3;Database=:memory:")
    database.execute("create table boards (name text, cores integer)")
    database.execute("insert into boards values (?, ?)", "small", 4)
    assert tuple(database.execute("select * from boards").fetchone()) == ("small", 4)
    END
