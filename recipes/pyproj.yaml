name: pyproj
license: MIT
versions:
  "3.8.0": {sha256: "efa59725bba68bf97fa808b61302df32934acdceb6a5c92a8dd0e71dc266a876"}
libraries: [proj]
repair:
  add: {pyproj/proj_dir/share/proj: share/proj}  # the database, where upstream's wheel has it
test:
  suite: true
  run: |
    python - <<'END'
    import pyproj
    assert "site-packages" in pyproj.datadir.get_data_dir()
    east, north = pyproj.Transformer.from_crs("EPSG:4326", "EPSG:32633").transform(0, 15)
    assert (round(east), round(north)) == (500_000, 0)
    assert pyproj.CRS("EPSG:27700").name == "OSGB36 / British National Grid"
    equator_to_pole = pyproj.Geod(ellps="WGS84").inv(0, 0, 0, 90)[2]
    assert round(equator_to_pole) == 10_001_966
    END
