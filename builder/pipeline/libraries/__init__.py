"""Building a library recipe into the cache. A change to these files builds every library again."""
