"""Wrote runs/. It must be run with the code of commit 0a55a91, after capture_output.py: see README.md."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.data.released.capture_interface import require_released_code, store
from tests.support.projects import warm_cache
from tests.support.released import subject_of
from tests.support.released_runs import IN_CONTAINERS, ON_THE_HOST, restore

if __name__ == "__main__":
    require_released_code()
    for run in (*ON_THE_HOST, *IN_CONTAINERS):
        if run.__name__ in (sys.argv[1:] or [run.__name__]):
            with TemporaryDirectory() as folder:
                os.environ["RVWHEELS_CACHE"] = str(warm_cache(Path(folder, "cache")))
                facts = list(run(restore(Path(folder, "workspace"))))
            typed = {subject_of(fact) for fact in facts if not fact.endswith(": present")}
            telling = [
                fact for fact in facts if not (fact.endswith(": present") and subject_of(fact) in typed)
            ]
            store(f"runs/{run.__name__}", sorted(telling))
