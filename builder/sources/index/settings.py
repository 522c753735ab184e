"""Which indexes to ask: those of the user's pip and uv, or else those tools' default."""

from builder.sources.index.listing import Indexes
from builder.sources.installers import installer_settings


def configured_indexes(extra: tuple[str, ...] = (), *, with_project: bool = True) -> Indexes:
    """`extra` first, then the user's own.

    What all builds share, such as an image's tools, is fetched without `with_project`: the settings of the
    project in the current folder and the options of a requirements file then do not count.
    """
    settings = installer_settings(with_project=with_project)
    own = () if settings.no_index else (settings.index_url or _default_index(), *settings.extra_indexes)
    return Indexes(tuple(dict.fromkeys((*extra, *own))), settings.find_links)


def _default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT
