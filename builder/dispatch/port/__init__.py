"""Porting: working out the recipe of a package that has none, by looking first and then by building.

`porting.py` is the way in. `loop.py` decides what to try next, and `lessons.py` what an attempt teaches.
"""
