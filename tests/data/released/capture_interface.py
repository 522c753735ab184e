"""Wrote interface/ and python/. It must be run with the code of commit 0a55a91: see README.md."""

import subprocess

from tests.support.released import DATA, INTERFACE, PUBLIC_MODULES, ROOT, defined_names, python_facts


def require_released_code():
    same = ["git", "diff", "--exit-code", "--stat", "0a55a91", "--", "builder", "recipes", ".github"]
    subprocess.run(same, cwd=ROOT, check=True)


def store(name, facts):
    (DATA / name).parent.mkdir(exist_ok=True)
    (DATA / f"{name}.txt").write_text("".join(f"{fact}\n" for fact in dict.fromkeys(facts)))


if __name__ == "__main__":
    require_released_code()
    found = {f"interface/{name}": list(describe()) for name, describe in INTERFACE.items()}
    found |= {f"python/{name}": list(python_facts(name, defined_names(name))) for name in PUBLIC_MODULES}
    for name, facts in found.items():
        store(name, facts)
