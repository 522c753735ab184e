name: pi-heif
license: BSD-3-Clause
versions:
  "1.4.0": {sha256: "e1199d9d41d9ecc877cf3ae7322ff099f6404574f2e62da47590cd4ecb9ec554"}
libraries: [libheif]
test:
  suite: true
  sources: [tests/images]
  run: |
    python - <<'END'
    import pathlib, pi_heif, PIL.Image
    pi_heif.register_heif_opener()
    picture = PIL.Image.open("tests/images/heif_other/pug.heic").convert("L")
    assert len(picture.getcolors()) > 200
    for path in pathlib.Path("tests/images/heif_corrupted").iterdir():
        try:
            pi_heif.open_heif(path).data
        except ValueError:
            continue
        raise AssertionError(path)
    END
