"""Rust: toolchains, crates, and their licences."""
