name: confluent-kafka
license: Apache-2.0
versions:
  "2.14.2": {sha256: "fc827265571a778b1ff560ab2f3ec5dce3c573c29eb4cf6ded9718d55a5e4262"}
notes: A release needs at least its own version of librdkafka, so the newest may have to wait for Debian's.
libraries: [librdkafka]
test:
  run: |
    python - <<'END'
    from confluent_kafka import Consumer, Producer
    producer = Producer({"test.mock.num.brokers": 1, "compression.type": "zstd", "builtin.features": "ssl,sasl_oauthbearer,oidc"})
    producer.produce("boards", b"riscv" * 99)
    assert producer.flush(120) == 0
    (broker,) = producer.list_topics(timeout=120).brokers.values()
    consumer = Consumer({"bootstrap.servers": f"{broker.host}:{broker.port}", "group.id": "a", "auto.offset.reset": "earliest"})
    consumer.subscribe(["boards"])
    assert consumer.poll(120).value() == b"riscv" * 99
    consumer.close()
    END
