from hypothesis import given
from hypothesis import strategies as st

from builder.release.ledger import Ledger, parse_ledger, rendered
from builder.release.ledger_merge import merge_ledgers

FILES = [(version, python) for version in ("1.0", "2.0") for python in ("py2", "py3")]
STATES = st.dictionaries(st.sampled_from(FILES), st.sampled_from([None, "", "broken"]))


def text_of(state, **fields):
    versions = {}
    for (version, python), reason in state.items():
        file = {"filename": f"demo-{version}-{python}-none-any.whl", "url": "https://example.org/a"}
        versions.setdefault(version, {"files": []})["files"].append(file | {"yank_reason": reason} | fields)
    return rendered(Ledger(name="demo", versions=versions), None)


def state_of(text):
    releases = parse_ledger(text, "demo").versions.items()
    return {(v, file.filename.split("-")[2]): file.yank_reason for v, r in releases for file in r.files}


@given(STATES, STATES, STATES)
def test_what_only_one_side_changed_is_kept_and_no_file_is_lost_to_a_conflict(base, ours, theirs):
    merged = state_of(merge_ledgers("demo", *map(text_of, (base, ours, theirs))))
    for file in FILES:
        was, mine, other, now = (state.get(file, "absent") for state in (base, ours, theirs, merged))
        if was in (mine, other):
            assert now == (other if mine == was else mine)
        else:
            assert now in ({mine, other} - {"absent"} or {"absent"})


def test_comments_and_spellings_stay_and_two_files_of_one_name_are_not_mixed():
    ours = "# Ours.\n" + text_of({FILES[0]: None}, sha256="a" * 64)
    theirs = text_of({FILES[0]: None, FILES[1]: None}, sha256="b" * 64, size=2).replace('"1.0"', '"1"')
    merged = merge_ledgers("demo", None, ours, theirs)
    files = parse_ledger(merged, "demo").versions["1.0"].files
    assert [(file.sha256[0], file.size) for file in files] == [("a", None), ("b", 2)]
    assert merged.startswith("# Ours.\n")
