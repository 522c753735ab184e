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
    "extension-modules": [importlib.import_module(name).__file__ for name in ("_bz2", "_ssl")],
}

for name, value in FACTS.items():
    print(value, name)
