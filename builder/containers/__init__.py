"""The engine, emulation, images and the twin compiler."""
