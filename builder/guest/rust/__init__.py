"""Cargo's helpers: the crate index, the cache of compiled crates, and build scripts."""
