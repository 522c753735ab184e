name: sentencepiece
license: Apache-2.0
versions:
  "0.2.1": {sha256: "8138cec27c2f2282f4a34d9a016e3374cd40e5c6e9cb335063db66a0a3b71fad"}
notes: Version 0.2.3 clones abseil while it builds, and would need it as a resource.
licenses:
  files:
    LICENSE: sentencepiece/LICENSE
    LICENSE.absl: sentencepiece/third_party/absl/LICENSE
    LICENSE.darts_clone: sentencepiece/third_party/darts_clone/LICENSE
    LICENSE.esaxx: sentencepiece/third_party/esaxx/LICENSE
    LICENSE.protobuf-lite: sentencepiece/third_party/protobuf-lite/LICENSE
test:
  suite: true
  run: |
    python - <<'END'
    import io, sentencepiece
    lines, model = [f"board {n} has {n * 7} cores" for n in range(200)], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, vocab_size=30, minloglevel=2)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    assert pieces.decode(pieces.encode("board 64 has 8 cores")) == "board 64 has 8 cores"
    END
