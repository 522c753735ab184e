"""Every reusable result, under a key that names what shapes it.

`entries.py` gets and puts them, `code.py` has the part of a key that stands for rvwheels itself, and
`pruning.py` keeps the whole cache within its size.
"""
