"""`limits.timeout`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from builder.containers.engine.session import Session
from builder.recipe.values import seconds_of


@contextmanager
def time_limit(session: Session, timeout: str) -> Iterator[Session]:
    """Yield a session whose containers are all killed once the time is up."""
    engine = session.engine.subscope()
    timer = threading.Timer(seconds_of(timeout), engine.stop, [f"timed out after {timeout} (limits.timeout)"])
    timer.daemon = True
    timer.start()
    try:
        yield replace(session, engine=engine)
    finally:
        timer.cancel()
