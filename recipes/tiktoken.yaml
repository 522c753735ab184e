name: tiktoken
license: MIT
versions:
  "0.14.0": {sha256: "231dec90efcdccf1b565a1416107736f1e09b1a08fe736ef9d6363e626d03874"}
test:
  suite: true
  run: |
    python - <<'END'
    import tiktoken
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"ab": 256, b"abab": 257}
    coding = tiktoken.Encoding("own", pat_str=r"\w+|\W", mergeable_ranks=ranks, special_tokens={"<end>": 258})
    assert coding.encode("abab c<end>", allowed_special="all") == [257, 32, 99, 258]
    assert coding.decode([256, 99]) == "abc"
    END
