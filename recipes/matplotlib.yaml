name: matplotlib
license: PSF-2.0
versions:
  "3.11.2":
    sha256: "cec596316640f2b394b8f0daa0ea61a8eae82d017b620b9f202befb972a59ea4"
    warning: Built with other releases of FreeType and Raqm, so text can differ from upstream's by a pixel.
libraries: [qhull, raqm]
build:
  config-settings:
    # Otherwise Meson downloads each.
    setup-args: [-Dsystem-freetype=true, -Dsystem-libraqm=true, -Dsystem-qhull=true]
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import io, matplotlib.pyplot as plot, numpy
    figure, axes = plot.subplots()
    axes.contourf(numpy.arange(16).reshape(4, 4))
    axes.tripcolor([0, 1, 0, 1], [0, 0, 1, 1], [1, 2, 3, 4])
    axes.set_title(r"FreeType draws $\pi$")
    for kind in ("pdf", "svg", "png"):
        figure.savefig(file := io.BytesIO(), format=kind)
    file.seek(0)
    assert plot.imread(file)[:55, :, :3].min() < 0.2  # the title's ink
    END
