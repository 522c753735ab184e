name: pymongo
license: Apache-2.0
versions:
  "4.20.3": {sha256: "2dc2e0ac5a1ee464889d22673c63942dcd5bc41ce231c7d5e29208efcc9ea450"}
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import datetime, bson, pymongo
    assert bson.has_c() and pymongo.has_c()
    document = {"id": bson.ObjectId(), "at": datetime.datetime(2024, 2, 29), "n": [2**40, -0.5], "text": "µ"}
    assert bson.decode(bson.encode(document)) == document
    END
