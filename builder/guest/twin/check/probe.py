"""Print what a build can learn about its interpreter. The twin has to print the same."""

import importlib
import importlib.machinery
import os
import platform
import sys
import sysconfig

FACTS = {
    "version": (sys.version_info, sys.version, sys.abiflags, sys.implementation, sys.flags),
    "paths": (sys.executable, sys.prefix, sys.base_prefix, sys.path[1:], sysconfig.get_paths()),
    "configuration": sorted(sysconfig.get_config_vars().items()),
    "platform": (sysconfig.get_platform(), os.uname().machine, platform.libc_ver()),
    "numbers": (sys.maxsize, sys.byteorder, sys.float_info, sys.int_info, sys.hash_info),
    "suffixes": importlib.machinery.all_suffixes(),
    "built-in-modules": sys.builtin_module_names,
    "extension-modules": [vars(importlib.import_module(name)).get("__file__") for name in ("_bz2", "_ssl")],
}

if sys.argv[1] == "compatible":  # another build of the same minor version, with its own standard library
    FACTS["version"] = (sys.version_info[:2], sys.abiflags, sys.implementation.cache_tag, sys.flags)
    FACTS["paths"] = (sys.executable, sys.prefix, sys.base_prefix, sysconfig.get_paths())
    FACTS["configuration"] = sorted({**sysconfig.get_config_vars(), "py_version": None}.items())
    del FACTS["built-in-modules"], FACTS["extension-modules"]

for name, value in FACTS.items():
    print(value, name)
