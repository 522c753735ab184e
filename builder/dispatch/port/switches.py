"""A project's own switches: those that turn its native build on, and those that choose a library's form."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping

from builder.dispatch.port.survey import Survey
from builder.recipe.changes import RecipeChange, changes_for

# os.environ.get("NAME", "0") == "1", os.getenv("NAME"), os.environ["NAME"], or "NAME" in os.environ.
_READ = re.compile(
    r"""(?:environ\.get\(|getenv\(|environ\[)\s*["'](?P<name>\w+)["']"""
    r"""(?:,\s*["']?(?P<default>\w*)["']?)?\s*[)\]]"""
    r"""(?:\.\w+\(\))*(?:\s*(?:[=!]=|(?:not )?in\s*[(\[{])\s*["'](?P<compared>\w+)["'])?"""
    r"""|["'](?P<present>\w+)["'] in (?:os\.)?environ"""
)
_ABOUT_COMPILING = re.compile(
    r"(?:^|_)(?:MYPYC|CYTHON\w*|COMPILED?|C?EXT|EXTENSIONS?|NATIVE|SPEEDUPS?|ACCEL\w*|BINARY|RUST|PURE\w*"
    r"|CIBUILDWHEEL|C)(?:_|$)"
)
_TURNS_OFF = re.compile(r"(?:^|_)(?:NO|DISABLE|SKIP|WITHOUT|PURE\w*)(?:_|$)")
_NOT_A_SWITCH = re.compile(r"FLAGS|LEVEL|PATH|DIR|DEBUG|TRACE|COVERAGE|PROFIL|ARGS|VERSION|JOBS")
_HATCH_HOOK = re.compile(
    r"(?m)^\[tool\.hatch\.build\..*hooks\.(\w+)\](?:\n(?!\[).*)*?\nenable-by-default *= *false"
)
_SETUP = "import mypyc.build, setuptools; setuptools.setup(ext_modules=mypyc.build.mypycify({files}))"
_BUILD = 'import os, setuptools.build_meta as backend; backend.build_wheel(os.environ["WHEEL_DIR"])'
_STATIC_LIBRARY = re.compile(r"/lib([\w+-]+)\.a\(")
_CMAKE_OPTION = re.compile(r"(?im)^\s*option\s*\(\s*(\w+)")
_YES = ("1", "true", "yes", "on")


def switches_in(scripts: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each variable, the value that compiles, and the script that reads it."""
    for hook in _HATCH_HOOK.findall(scripts.get("pyproject.toml", "")):
        yield f"HATCH_BUILD_HOOK_ENABLE_{hook.upper()}", "1", "pyproject.toml"
    for path, text in scripts.items():
        for found in _READ.finditer(text) if path.endswith(".py") else ():
            name = found["name"] or found["present"]
            if not name.isascii() or not _ABOUT_COMPILING.search(name) or _NOT_A_SWITCH.search(name):
                continue
            if not _TURNS_OFF.search(name):
                compared = found["compared"] or "1"
                yield name, "1" if compared.lower() in ("0", "false", "no", "off") else compared, path
            elif (found["default"] or "").lower() in _YES:
                yield name, "0", path


def to_link_the_shared_form(error: str, scripts: Mapping[str, str]) -> Iterator[RecipeChange]:
    """For the static library in a linker's error: options such as DEMO_USE_ZLIB_SHARED_LIBS."""
    for library in _STATIC_LIBRARY.findall(error)[:1]:
        for option in sorted(set(_CMAKE_OPTION.findall("\n".join(scripts.values())))):
            words = set(option.lower().split("_"))
            if words & {library.lower(), f"lib{library.lower()}"} and words & {"shared", "static"}:
                argument = f"-D{option}={'ON' if 'shared' in words else 'OFF'}"
                reason = f"the system's static lib{library} cannot go into a module"
                yield RecipeChange(("env", "CMAKE_ARGS"), argument, reason)


def with_mypyc(survey: Survey) -> Iterator[RecipeChange]:
    """For an sdist that leaves out the script which compiles it. Upstream's modules say what to compile."""
    modules = survey.upstream.modules if survey.upstream else frozenset()
    compiled = sorted(name.removesuffix(".so") for name in modules if not name.endswith("__mypyc.so"))
    if len(compiled) == len(modules) or (survey.root / "setup.py").exists():
        return
    for folder in ("", "src/"):
        files = [f"{folder}{name}.py" for name in compiled]
        if all((survey.root / file).is_file() for file in files):
            setup = _SETUP.format(files=json.dumps(files))
            script = f"echo {shlex.quote(setup)} >setup.py\npython -c {shlex.quote(_BUILD)}\n"
            build = {"driver": "script", "requires": ["mypy", "setuptools"], "run": script}
            yield from changes_for(
                {"build": build}, "upstream's wheel is compiled by mypyc, and the sdist is not"
            )
            return
