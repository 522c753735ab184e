"""Build 40 packages of the RISE project's list from their bare names: `nox -s bench -- rise [NAME…]`.

The list is ci_scripts/packages.txt in riseproject-dev/python-wheels, at commit 001727e.
"""

import sys

from suites import main

# Those of its names that are not in the catalogue, and were expected to build in a few minutes.
CANDIDATES = """
    amazon-ion bluetooth-data-tools bottleneck brotlicffi cachebox cftime ciso8601 clickhouse-connect
    clickhouse-driver crc32c crcmod-plus cymem dbt-extractor dulwich editdistance fastrlock fonttools
    frozenlist google-crc32c google-re2 h3 hiredis httptools inflate64 jellyfish jpype1 lazy-object-proxy
    levenshtein lmdb marisa-trie maxminddb mmh3 msgspec multidict murmurhash ndindex numexpr pillow-heif
    polyleven preshed psygnal pybcj pycares pyclipper pygraphviz pyinstaller pyinstrument pyppmd pyrsistent
    python-bidi python-rapidjson pytokens pyuwsgi regress setproctitle simplejson soundfile soxr sqlalchemy
    srsly time-machine tree-sitter-bash tree-sitter-c tree-sitter-go tree-sitter-java tree-sitter-javascript
    tree-sitter-python tree-sitter-rust uuid-utils xattr yappi zopfli
""".split()  # noqa: SIM905
TAKEN = 40

if __name__ == "__main__":
    evenly = [CANDIDATES[number * len(CANDIDATES) // TAKEN] for number in range(TAKEN)]
    main(sys.argv[1:] or evenly, {})
