"""Scripts that run inside a container, by path, on any CPython from 3.9. They import nothing of rvwheels."""
