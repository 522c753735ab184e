"""The workspace that commit 0a55a91 left, and runs of every command in it.

A run yields facts, as in released.py: its exit code, its JSON keys with their types, and its step outputs.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tests.support.engines import derived_image, wait_until
from tests.support.github import REPOSITORY
from tests.support.history import ActionsStandIn, record, save
from tests.support.projects import Yard, log_of, record_of
from tests.support.released import DATA, expected
from tests.support.rust import program_project
from tests.support.upstream import FolderIndex, Repository, sha256, write_files

ORIGINAL_ROOT = "/tmp/workspace"
STORED_AS = {
    "packages": "packages",
    "wheelhouse": "delivered",
    "target": "target",
    "index": "index",
    ".rvwheels": "state",
}
"""Each folder of the workspace, and its name in output/. Git would ignore two of the real names."""

BASE_URL = "https://example.org/wheels"
WITHHELD = ("--without-sources", "offered on request")
BISECT = ("bisect", "tiny", "--bad", "main")
CI = {
    "GITHUB_HEAD_REF": "topic",
    "GITHUB_REF": "refs/pull/7/merge",
    "GITHUB_REPOSITORY": REPOSITORY,
    "GITHUB_RUN_ID": "12",
    "GITHUB_SERVER_URL": "https://ci.example",
    "GITHUB_SHA": "5" * 40,
}

_WORDS = ("status", "severity", "step", "cause", "rule")
"""Keys whose values scripts branch on."""
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


class ReleasedYard(Yard):
    """Its only index is its own folder index/."""

    def run(self, *arguments, env=None, **options):
        return super().run(*arguments, env=self._index | (env or {}), **options)

    def start(self, *arguments, env=None, **options):
        return super().start(*arguments, env=self._index | (env or {}), **options)

    @property
    def _index(self):
        return {"RVWHEELS_INDEX_URL": (self.root / "index").as_uri()}


def lay_out_input(root):
    shutil.copytree(DATA / "input", root, dirs_exist_ok=True)
    for stream in (root / "upstream").iterdir():
        Repository(root / stream.stem)
        command = ["git", "-C", root / stream.stem, "fast-import", "--quiet"]
        subprocess.run(command, input=stream.read_bytes(), check=True)
    return ReleasedYard(root)


def restore(root):
    """The stored workspace. Only the ledger's `file:` URLs are edited, to follow the target to `root`."""
    yard = lay_out_input(root)
    for name, stored in STORED_AS.items():
        shutil.copytree(DATA / "output" / stored, root / name)
    ledger = root / "packages/tiny.yaml"
    ledger.write_text(ledger.read_text().replace(f"file://{ORIGINAL_ROOT}", root.as_uri()))
    return yard


def shape(value, path):
    """A null only shows that its key is there."""
    yield f"{path}: {_TYPES.get(type(value), 'present')}"
    yield f"{path}: present"
    if isinstance(value, str) and path.rpartition(".")[2] in _WORDS and " " not in value:
        yield f"{path}: is {value}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from shape(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from shape(item, f"{path}[]")


def observe(yard, command, *arguments, env=None, expect=0):
    """Yields the facts of one command with `--json`, and returns its document."""
    files = {name: yard.root / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for file in files.values():
        file.write_text("")
    document = yard.run(*command.split(), "--json", *arguments, env=files | (env or {}), expect=expect).json
    yield f"{command}: exits {expect}"
    yield from shape(document, f"{command} $")
    for name in re.findall(r"^([\w-]+)(?:=|<<)", files["GITHUB_OUTPUT"].read_text(), re.MULTILINE):
        yield f"{command}: sets the step output {name}"
    if files["GITHUB_STEP_SUMMARY"].read_text():
        yield f"{command}: adds to the step summary"
    return document


# Without containers


def recipes(yard):
    index = FolderIndex(yard.root / "index")
    index.add_sdist("demo", "1.0")
    yield from observe(yard, "new", "demo")
    patch = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n"
    write_files(yard.root, {"patches/demo/1.0/a.patch": patch})
    yield from observe(yard, "lint", expect=2)
    index.add_sdist("demo", "1.1", {"a": "old\n"})
    index.add("demo", "demo-1.2-cp313-cp313-manylinux_2_39_riscv64.whl")
    yield from observe(yard, "outdated", "demo", "--write")
    yield from observe(yard, "matrix", "demo")
    yield from observe(yard, "build", "demo", "--dry-run")
    entry = "package-name: other\nhomepage: none\nversions: [{version: 1.0}, {version: 2.0}]\n"
    write_files(yard.root, {"others/other.yaml": entry})
    index.add_sdist("other", "1.0")
    yield from observe(yard, "import", "others")
    # The rest of the schema is in interface/recipe.txt.
    yield from (fact for fact in observe(yard, "schema") if fact.count(".") < 2)


def releases(yard):
    shutil.rmtree(yard.root / "packages")
    yield from observe(yard, "publish", "--to", "dir:new", *WITHHELD, "--dry-run")
    yield from observe(yard, "publish", "--to", "dir:new", *WITHHELD)
    yield from observe(yard, "yank", "tiny==1.1", "--reason", "why")
    yield from observe(yard, "index", "--out", "site")
    yield from observe(yard, "audit", yard.wheels[0], "missing.whl", expect=2)


def history(yard):
    log = "src/a.c:1:10: fatal error: openssl/ssl.h: No such file or directory\n"
    write_files(yard.root, {"a.log": log})
    yield from observe(yard, "explain", "a.log")

    shutil.rmtree(yard.root / ".rvwheels")
    shutil.rmtree(yard.root / "wheelhouse")
    context = {"branch": "main", "commit": "5" * 40, "author": "test", "pull_request": 7, "url": "a"}
    known = {"context": context, "log": "a.log", "key": "same"}
    failure = {"step": "build", "message": "it failed", "infrastructure": True}
    save(yard.root, *(record(hours_ago=hours, **known) for hours in (5, 4, 3)), record(seconds=600, **known))
    save(yard.root, record("failed", **known), record("failed", failure=failure, **known))
    save(yard.root, *(record(status) for status in ("cached", "cancelled", "skipped", "running")))
    report = yield from observe(yard, "report")
    yield f"report: selects {report['selection']}"
    with ActionsStandIn() as github:
        github.add_job(github.add_run(), "failure", log)
        yield from observe(yard, "report", "--github", REPOSITORY, env=github.env)

    yield from observe(yard, "metrics")
    for line in yard.run("metrics").out.splitlines():
        if line.startswith("# TYPE"):
            yield "metric {2}: type {3}".format(*line.split())
        elif not line.startswith("#"):
            name, labels = re.match(r"\w+", line)[0], dict(re.findall(r'(\w+)="([^"]*)"', line))
            yield from (f"metric {name}: label {label}" for label in labels)
            for label in labels.keys() & {"window", "outcome", "statistic", "phase", "result"}:
                yield f"metric {name}: {label} {labels[label]}"
    with yard.start("metrics", "--serve", "--port=0", "--json", stdout=subprocess.PIPE, text=True) as server:
        try:
            document = json.loads("".join(takewhile("}\n".__ne__, server.stdout)) + "}")
        finally:
            server.terminate()
    yield from shape(document, "metrics --serve $")
    yield f"metrics --serve: answers at {re.sub(r':[0-9]+', ':PORT', document['url'])}"


def cache(yard):
    env = {"RVWHEELS_CACHE": write_files(yard.root / "cache", {f"downloads/{'0' * 64}/a": "a"})}
    yield from observe(yard, "cache info", env=env)
    yield from observe(yard, "cache prune", "--max-size=0", env=env)


def failures(yard):
    yield from observe(yard, "matrix", "--no-such-flag", expect=2)
    yield from observe(yard, "lint", "tinny", expect=2)
    yield from observe(yard, "image list", env={"DOCKER_HOST": f"unix://{yard.root}/no-engine"}, expect=3)
    shutil.rmtree(yard.root / "recipes")
    yield from observe(yard, "audit", yard.wheels[0], expect=1)

    os.mkfifo(pipe := yard.root / "pipe")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        with yard.start("explain", pipe, preexec_fn=_heed_signals) as process, _once_read(pipe, process):
            process.send_signal(number)
        # The pipe is closed first: Python sees a signal that came just before a read only once that returns.
        yield f"{number.name}: exits {process.returncode}"


def _once_read(pipe, process):
    """The pipe's other end. It opens only when the command is under way, and waits for input."""

    def opened():
        assert process.poll() is None, "the command ended before it read its input"
        with suppress(OSError):
            return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")

    return wait_until(opened)


def _heed_signals():
    """Under nohup or in the background they are ignored, and a command inherits that."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


# With containers

_OF_THE_SHELL = ("_", "SHLVL", "OLDPWD", "HOSTNAME", "TERM", "container")
_show = "env | sed 's/^/variable of {}: /'".format
_SHOWING_HOOKS = {"before-all": _show("before-all"), "before-each": _show("before-each")}


def _shown_variables(job):
    for script, name, value in re.findall(r"^variable of (\S+): (\w+)=(.*)", log_of(job), re.MULTILINE):
        if name not in _OF_THE_SHELL:
            is_internal = name.startswith(("CCACHE_", "RVWHEELS_")) or name == "PATH"
            yield f"{script} ${name}: " + ("is set" if is_internal else f"is {json.dumps(value)}")


def _add_probe(yard, build, test=None):
    """A project that is built from tiny's source."""
    tiny = yaml.safe_load((yard.root / "recipes/tiny.yaml").read_text())
    build = {"driver": "script", "kind": "py3-none"} | build
    yard.add(
        {}, "probe", source=tiny["source"], versions={"2.0": tiny["versions"]["1.0"]}, build=build, test=test
    )


def build_and_verify(yard):
    """Its requirement can come only from the stored wheelhouse."""
    script = """
        mkdir probe
        echo "char stamp[] = \\"$(cat /proc/sys/kernel/random/uuid)\\";" | gcc -shared -xc -o probe/lib.so -
        bash -e pack.sh probe
    """
    build = _SHOWING_HOOKS | {"requires": ["tiny"], "run": _show("build.run") + script}
    _add_probe(yard, build, {"imports": ["probe"], "run": _show("test.run")})
    (job,) = (yield from observe(yard, "build", "probe", "--no-build-deps", "--jobs=1", env=CI))["jobs"]
    yield from _shown_variables(job)
    written = record_of(job["wheels"][0])
    yield from (f"record: requirement {pin['filename']} {pin['sha256']}" for pin in written["requirements"])
    yield from (f"record: context.{key} is {value}" for key, value in written["context"].items())
    yield from (f"record: has the step {step['name']}" for step in written["steps"])
    files = (yard.root / ".rvwheels/runs" / written["run"]).iterdir()
    yield from (f"run folder: holds {file.name}" for file in sorted(files))
    yield from observe(yard, "verify", "probe", expect=1)


def _variables_of(yard, files, **build):
    """The build stops once it has shown them, since compiling would add nothing. It needs the real index."""
    hooks = _SHOWING_HOOKS | {"before-each": _show("before-each") + "; exit 1"}
    yard.add(files, "probe", build=hooks | build)
    (job,) = Yard(yard.root).build("probe", "--jobs=1", expect=1).json["jobs"]
    return _shown_variables(job)


def pep517_variables(yard):
    return _variables_of(yard, None, driver="pep517")


def cibuildwheel_variables(yard):
    return _variables_of(yard, None, driver="cibuildwheel")


def rust_variables(yard):
    return _variables_of(yard, program_project(), rust="system")


def failed_build(yard):
    _add_probe(yard, {"run": "echo '#include <zlib.h.h>' | gcc -E -"}, {})
    env = {"RVWHEELS_LOG_ANALYZER": "printenv RVWHEELS_LOG"}
    (job,) = (yield from observe(yard, "build", "probe", env=env, expect=1))["jobs"]
    yield f"log-analyzer: $RVWHEELS_LOG is {job['analysis'].replace(job['log'], 'the log')}"
    yield from (f"run folder: holds {file.name}" for file in sorted(Path(job["log"]).parent.iterdir()))


def stored_wheel_tested(yard):
    """With no recipe in the workspace, the tests come from the wheel's record."""
    shutil.rmtree(yard.root / "recipes")
    (result,) = (yield from observe(yard, "test", yard.wheels[0]))["tests"]
    yield f"test: {result['wheel']} on {result['python']} and {result['cpu']}"
    yield from (f"test: logs {line}" for line in log_of(result).splitlines() if line == "sound")


def machine(yard):
    yield from observe(yard, "doctor")
    yield from observe(yard, "image prepare", "debian")
    yield from observe(yard, "image list")
    command = ("sh", "-c", "env >variables; exit 5")
    yield from observe(yard, "run", "--image=debian", "--network", "--", *command, expect=5)
    for name in re.findall(r"^(\w+)=.*\.pem$", (yard.root / "variables").read_text(), re.MULTILINE):
        yield f"with the network: ${name} names the certificates"
    with _empty_engine() as host:
        yield from observe(yard, "image prune", "--keep=1", env={"DOCKER_HOST": host})


@contextmanager
def _empty_engine():
    """A Podman with a storage of its own, so that pruning removes nobody's images."""
    with TemporaryDirectory(prefix="podman-", dir="/tmp") as folder:
        storage = ["--storage-driver=vfs", f"--root={folder}/graph", f"--runroot={folder}/run"]
        command = ["podman", *storage, "system", "service", "--time=0", f"unix://{folder}/socket"]
        with subprocess.Popen(command, stdout=sys.stderr) as service:
            try:
                wait_until(Path(folder, "socket").exists, 30)
                yield f"unix://{folder}/socket"
            finally:
                service.terminate()


def resumed_bisection(yard):
    """A note's key is a hash over the image's id, and each machine prepares an image with another."""
    image = yard.run("image", "prepare", "debian", "--json").json["digest"]
    hashed = expected("bisection-keys")
    (file,) = (yard.root / ".rvwheels/bisect").glob("*.json")
    notes = file.read_text()
    for text in hashed["texts"]:
        key, key_here = (
            sha256(text.replace(hashed["image"], each).encode()) for each in (hashed["image"], image)
        )
        assert key in notes
        notes = notes.replace(key, key_here)
    file.write_text(notes)
    answer = yield from observe(yard, *BISECT)
    yield from (
        f"bisect: {key} is {answer[key]}" for key in ("first_bad", "last_good", "builds", "reproduce")
    )
    new = [json.loads(path.read_text()) for path in file.parent.glob("runs/*/*.record.json")]
    yield f"bisect: builds only {sorted(each['inputs']['source']['commit'] for each in new)}"
    yield f"bisect: {'keeps' if file.exists() else 'removes'} its notes"


def image_bisection(yard):
    """Both builds fail at once, the older in a later step than the one that is sought."""
    _add_probe(yard, {"before-all": "test ! -e /planted", "run": "false"}, {})
    plant = """
        touch /planted
        printf 'Package: planted\\nStatus: install ok installed\\nVersion: 2\\nArchitecture: all\\n\\n' \\
            >>/var/lib/dpkg/status
    """
    good = yard.run("image", "prepare", "debian", "--json").json["reference"]
    with derived_image(good, plant) as bad:
        yield from observe(yard, "bisect", "probe", "--images", f"debian,{bad}", "--accel=off")
    yield from observe(yard, "bisect", "probe", "--reproduce", "--accel=off", expect=1)


ON_THE_HOST = (recipes, releases, history, cache, failures)
IN_CONTAINERS = (
    build_and_verify,
    pep517_variables,
    cibuildwheel_variables,
    rust_variables,
    failed_build,
    stored_wheel_tested,
    machine,
    resumed_bisection,
    image_bisection,
)
