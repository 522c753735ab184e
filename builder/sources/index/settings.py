"""Which indexes to ask: those of the user's pip and uv, or else those tools' default."""

from dataclasses import replace

from builder.cache import key_of
from builder.sources.http import without_secrets
from builder.sources.index.listing import Indexes
from builder.sources.index_rules import BEST_MATCH, FIRST_INDEX
from builder.sources.installers import InstallerSettings, installer_settings


def configured_indexes(extra: tuple[str, ...] = (), *, with_project: bool = True) -> Indexes:
    """`extra` first, then the user's own.

    What all builds share, such as an image's tools, is fetched without `with_project`: the settings of the
    project in the current folder and the options of a requirements file then do not count.
    """
    settings = installer_settings(with_project=with_project)
    if settings.no_index:
        return Indexes(tuple(dict.fromkeys(extra)), settings.find_links)
    main = settings.index_url or default_index()
    described = {index.url: index for index in reversed(settings.uv_indexes)}
    urls = [*extra, main, *settings.extra_indexes]
    if (default := described.get(main)) and default.is_default and default.is_explicit:
        urls.remove(main)  # such a default only takes the public index away
    ranked = [index.url for index in settings.uv_indexes if not (index.is_default or index.is_explicit)]
    strategy = settings.strategy or FIRST_INDEX
    if strategy == BEST_MATCH:
        urls, ranked = [*ranked, *urls], []
    return Indexes(
        tuple(dict.fromkeys(urls)),
        settings.find_links,
        ranked=tuple(dict.fromkeys(ranked)),
        strategy=strategy,
        pins=settings.pins,
        wheel_indexes=tuple(dict.fromkeys((*extra, *settings.extra_indexes, *settings.wheel_indexes))),
        outranked=tuple(url for url in settings.outranked if url.rstrip("/") != main.rstrip("/")),
        described=tuple(described.values()),
    )


def fingerprint_of(settings: InstallerSettings) -> str:
    """Equal for two settings that take packages from the same places, whatever their logins."""
    places = replace(settings, trusted_hosts=(), cert=None, client_cert=None)
    return settings.known_as or key_of(without_secrets(repr(places)))


def default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT
