import codecs
import json
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from builder.errors import InputError
from builder.recipe.document import parse_document
from builder.recipe.loading import find_recipe, recipe_from
from builder.recipe.model import merge
from builder.recipe.values import bytes_of, seconds_of
from builder.recipe.writing import recipe_text
from builder.spec import Spec, parse_spec

SHA = "ab" * 32
BASE = f'name: demo\nversions:\n  "1.0": {{sha256: {SHA}}}\n'


def load(text):
    return recipe_from(parse_document(text, "demo.yaml"), "demo")


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("sytem-packages: {}", ':4: unknown field "sytem-packages"; did you mean "system-packages"?'),
        ("build:\n  before_all: x", ':5: unknown field "before_all"; did you mean "before-all"?'),
        ("test:\n  system-packages:\n    atp: []", ':6: unknown field "atp"; did you mean "apt"?'),
        ("resources:\n  x:\n    comit: 1", ':6: unknown field "comit"; did you mean "commit"?'),
        ("zzz:", ':4: unknown field "zzz"; the fields here are'),
        ("name: other", ':4: duplicate key "name", first on line 1'),
        ('  "1.1": {}', ':4: version "1.1" has no pin; add sha256'),
        ("  1.1:", ':4: version "1.1" has no pin; add sha256'),
        (f"  1.1: {{sha265: {SHA}}}", ':4: unknown field "sha265"; did you mean "sha256"?'),
        (f"  1.1: {SHA}", ':4: "versions.1.1" must be a map'),
        ("  1.1: {sha256: abc}", ':4: versions.1.1.sha256: "abc" is not a sha256'),
        (f"  latest: {{sha256: {SHA}}}", ':4: versions.latest: "latest" is not a PEP 440 version'),
        (f"  1.0.0: {{sha256: {SHA}}}", ':4: "1.0.0" and "1.0" are the same version'),
        ("source: {git: x}", ':3: version "1.0" has no pin; add commit'),
        ("source: {url: x, path: y}", ':4: "source" takes one of git, url, path and debian'),
        ("source: {subdir: ../x}", ':4: source.subdir: "../x" must be a relative path'),
        ("source: {git: --upload-pack=x}", ':4: source.git: "--upload-pack=x" is not a URL'),
        ("resources: {x: {git: y}}", ':4: resource "x" needs either git and commit'),
        ("resources: {../x: {}}", ':4: resources.../x: "../x" is not a plain name'),
        ("pythons:\n- cp313\n- 3.10", ':6: pythons: "3.10" is not the name of a Python; write it like cp310'),
        ("pythons: cp313", ':4: "pythons" must be a list'),
        ("build: {driver: script}", ':4: the script driver needs "build.run"'),
        ("build: {kind: abi}", ":4: build.kind: Input should be 'per-python', 'abi3' or 'py3-none'"),
        ("build: {network: maybe}", ':4: "build.network" must be true or false'),
        ("build:\n  config-settings: {a: {b: c}}", ":5: build.config-settings.a: must be text or a list"),
        ("env: {A B: 1}", ':4: env.A B: "A B" is not the name of a variable'),
        ("env: {A: [1]}", ':4: "env.A" must be text'),
        ("limits: {timeout: 10}", ':4: limits.timeout: "10" is not a duration'),
        ("audit:\n  allow:\n    isa:", ':6: audit.allow.isa: "" is not a reason'),
        ("test:\n\trun: x", ":5: not valid YAML"),
        ("notes: *x", ":4: *x refers to no earlier anchor"),
        ("---\nname: other", ":4: a second YAML document"),
    ],
)
def test_an_error_names_file_line_field_and_fix_once(extra, message):
    with pytest.raises(InputError) as error:
        load(BASE + extra)
    assert error.value.message.startswith(f"demo.yaml{message}")
    assert "\n" not in error.value.message


@pytest.mark.parametrize(
    ("extra", "hint"),
    [
        ("\tx: y", "not tabs"),
        ("notes:\xa0x\nlicense: MIT", "no-break space"),
        ("```", "Markdown fence"),
        ("<<<<<<< HEAD\nlicense: MIT", "merge conflict"),
    ],
)
def test_a_slip_in_the_yaml_is_named_at_its_line(extra, hint):
    with pytest.raises(InputError, match=r"demo\.yaml:4: not valid YAML") as error:
        load(BASE + extra)
    assert hint in error.value.hint


def test_all_problems_are_reported_together_in_the_order_of_the_file():
    with pytest.raises(InputError) as error:
        load(BASE + "  2.0: {}\nlimits: {jobs: many}\nnots: x\n")
    assert re.findall(r"^demo.yaml:(\d+)", error.value.message, re.M) == ["4", "5", "6"]


def test_unquoted_values_keep_their_text():
    env = {
        "A": "3.10",
        "B": "ON",
        "C": "no",
        "D": "0x10",
        "E": "null",
        "F": "",
        "G": "2024-01-01",
        "H": "007",
    }
    lines = "".join(f"  {name}: {value}\n" for name, value in env.items())
    pinned = load(f"name: demo\nversions:\n  1.10: {{sha256: {'0' * 64}}}\nenv:\n{lines}").at("1.10")
    assert (pinned.version, pinned.sha256, pinned.env) == ("1.10", "0" * 64, env)


@pytest.mark.parametrize(
    ("filename", "encode"),
    [
        ("MarkupSafe.yml", str.encode),
        ("markupsafe.yaml", lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()),
        ("markupsafe.YAML", lambda text: text.encode("utf-16")),
    ],
)
def test_a_recipe_is_found_and_read_however_it_was_saved(tmp_path, filename, encode):
    text = BASE.replace("demo", "MarkupSafe") + "test:\n  run: |\n    echo é\n    true\n"
    (tmp_path / filename).write_bytes(encode(text))
    assert find_recipe(tmp_path, "MARKUPSAFE").test.run == "echo é\ntrue\n"
    assert find_recipe(tmp_path, "other") is None


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BASE.encode() + b"#" * 1_000_000, "larger than 1 MB"),
        (BOMB.encode(), "aliases expand"),
        (b"a: " + b"[" * 5000, "nest"),
        (b"name: demo\nnotes: caf\xe9\n", ":2: not UTF-8"),
        (b"", "a recipe is a map"),
        (b"name: demo\n", '"versions" is missing'),
        (b"name: \0", "not valid YAML"),
        (BASE.replace("demo", "other").encode(), "not the name of the file"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_recipe_is_refused(tmp_path, content, message):
    (tmp_path / "demo.yaml").write_bytes(content)
    with pytest.raises(InputError, match=rf"demo\.yaml.*{message}"):
        find_recipe(tmp_path, "demo")


def test_two_files_for_one_package_are_refused(tmp_path):
    for name in ("a_b.yaml", "A-B.yml"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="are for one package"):
        find_recipe(tmp_path, "a-b")


def test_a_version_merges_maps_and_replaces_the_rest():
    recipe = load(f"""
name: demo
source: {{git: repo, subdir: py}}
env: &env {{A: 1, B: 2}}
build: {{requires: [a], network: true}}
test: {{env: {{<<: *env, B: own}}}}
resources: {{r: {{git: repo, commit: {"1" * 40}}}}}
versions:
  1.0:
    sha256: {SHA.upper()}
    source: {{url: archive}}
    env: {{B: 3}}
    build: {{requires: [b]}}
    resources: {{r: {{commit: {"2" * 40}}}}}
""")
    pinned = recipe.at("1.0")
    assert (pinned.source.git, pinned.source.url, pinned.source.subdir) == (None, "archive", "py")
    assert (pinned.env, pinned.test.env) == ({"A": "1", "B": "3"}, {"A": "1", "B": "own"})
    assert (pinned.build.requires, pinned.build.network, pinned.sha256) == (("b",), True, SHA)
    assert (pinned.resources["r"].git, pinned.resources["r"].commit) == ("repo", "2" * 40)


KEYS = st.sampled_from(
    ["name", "versions", "1.0", "env", "build", "source", "test", "run", "resources", "x", "[key]"]
)
TREES = st.recursive(
    st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
MAPS = st.dictionaries(KEYS, TREES, max_size=3)


@given(TREES)
def test_the_parser_reads_what_yaml_wrote(data):
    assert parse_document(yaml.safe_dump(data), "x").data == data


@given(st.text(st.sampled_from("ab1 \n\t:-[]{},&*!|>'\"#?%<~\\"), max_size=30))
def test_any_text_gives_a_recipe_or_an_input_error(text):
    try:
        assert load(BASE + text).name == "demo"
    except InputError as error:
        assert error.message.startswith("demo.yaml:")


@given(MAPS, MAPS)
def test_any_structure_gives_a_recipe_or_an_input_error(shared, own):
    data = {"name": "demo", "versions": {"1.0": {"sha256": SHA} | own}} | shared
    try:
        assert load(json.dumps(data, ensure_ascii=False)).name == "demo"
    except InputError as error:
        assert error.message.startswith("demo.yaml:")


@given(MAPS, MAPS)
def test_merging_keeps_every_key_lets_the_override_win_and_changes_no_input(base, override):
    before = json.dumps([base, override])
    merged = merge(base, override)
    assert merged.keys() == base.keys() | override.keys()
    assert all(merged[key] == base[key] for key in base.keys() - override.keys())
    assert all(merged[key] == value for key, value in override.items() if not isinstance(value, dict))
    assert merge(merged, override) == merged
    assert json.dumps([base, override]) == before


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)
    | st.sampled_from(["null", "a\x85b", " a\n"])
)
def test_a_written_recipe_reads_back_with_the_same_text(text):
    recipe = load(
        recipe_text({"name": "demo", "notes": text, "versions": {"1.10": {"sha256": SHA, "warning": text}}})
    )
    assert recipe.notes == recipe.versions["1.10"].warning == text


def test_durations_and_sizes_are_read_with_their_units():
    assert [seconds_of(text) for text in ("90s", "1h30m", "1.5 d")] == [90, 5400, 129_600]
    assert [bytes_of(text) for text in ("512M", "8g", "1 GiB")] == [2**29, 2**33, 2**30]


def test_a_spec_selects_versions_oldest_first():
    assert parse_spec(" My_Demo == 1.* ") == Spec("my-demo", "1.*")
    assert Spec("demo", "1.*").select(["1.10", "2.0", "1.9"]) == ["1.9", "1.10"]
    assert Spec("demo", "2").select(["1.9", "2.0"]) == ["2.0"]
    with pytest.raises(InputError, match="matches no version"):
        Spec("demo", "3").select(["2.0"])


@pytest.mark.parametrize("text", ["", "demo>=1", "demo==", "../demo", "demo=1", "demo==1 2"])
def test_anything_else_is_not_a_spec(text):
    with pytest.raises(InputError, match="is not a SPEC"):
        parse_spec(text)
