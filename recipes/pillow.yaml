name: pillow
license: MIT-CMU
versions:
  "13.0.0": {sha256: "cdcd1ba258178f7356d74170c9a81ba4eab6a5d55748bc402a5a2a6fe6be3510"}
build:
  config-settings:
    raqm:
      - enable  # as in the project's [tool.cibuildwheel]
      - vendor  # as in the project's [tool.cibuildwheel]
    fribidi: vendor  # as in the project's [tool.cibuildwheel]
    imagequant: disable  # as in the project's [tool.cibuildwheel]
libraries: [harfbuzz, libavif, tiff]  # a distribution's would bring some thirty more, and the GPL
system-packages:
  apt: [libfreetype-dev, libjpeg-dev, liblcms2-dev, libopenjp2-7-dev, libwebp-dev, libxcb1-dev]
  dnf: [freetype-devel, libjpeg-turbo-devel, lcms2-devel, openjpeg2-devel, libwebp-devel, libxcb-devel]
repair:
  exclude: [libfribidi.so]  # Raqm loads it if the user has it, as in upstream's wheel
test:
  suite: true
  suite-timeout: 2m
  system-packages: {apt: [libfribidi0], dnf: [fribidi]}
  run: |
    python - <<'END'
    import io
    from PIL import Image, ImageCms, ImageDraw, features
    wanted = "jpg jpg_2000 zlib libtiff webp avif freetype2 littlecms2 raqm xcb".split()
    assert not [name for name in wanted if not features.check(name)]
    picture = Image.new("RGB", (64, 64), "red")
    ImageDraw.Draw(picture).text((2, 2), "riscv", font_size=14)
    for kind in ("PNG", "JPEG", "JPEG2000", "TIFF", "WEBP", "AVIF"):
        picture.save(file := io.BytesIO(), kind)
        red, green, _ = Image.open(file).getpixel((50, 50))
        assert red > 240 and green < 15, kind
    END
