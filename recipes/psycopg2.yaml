name: psycopg2
license: LGPL-3.0-or-later
versions:
  "2.9.13": {sha256: "d36784fc2dae69523ba4b79c7d1d1b4d6e83e87836874f111262f4db940b16a6"}
system-packages:
  apt:
    - libpq-dev  # Debian builds it with this, and the source includes libpq-fe.h
  dnf:
    - libpq-devel  # Debian builds it with this, and the source includes libpq-fe.h
test:
  suite: true
  run: |
    python - <<'END'
    import datetime, psycopg2, psycopg2.extensions as native
    assert native.parse_dsn("postgresql://me@board:5433/shop") == {"user": "me", "host": "board", "port": "5433", "dbname": "shop"}
    assert native.adapt([datetime.date(2024, 2, 29)]).getquoted() == b"ARRAY['2024-02-29'::date]"
    try:
        psycopg2.connect(host="127.0.0.1", port=1)
    except psycopg2.OperationalError as error:
        assert "refused" in str(error)
    else:
        raise AssertionError("nothing listens there")
    END
