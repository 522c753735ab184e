name: debugpy
license: MIT
versions:
  "1.8.23": {sha256: "d4c40b0cb666e65218873ffaafa355fe03fd7f23f4aba1b2e79f4c5086c99c8c"}
env: {REQUIRE_CYTHON_BUILD: "1"}
build:
  # Upstream compiles the library for `--pid` before it builds a wheel, with a script for x86.
  before-all: |
    cd src/debugpy/_vendored/pydevd/pydevd_attach_to_process
    g++ -O2 -fPIC -shared -fstack-protector-strong linux_and_mac/attach.cpp -o attach_linux_riscv64.so
test:
  machine: vm  # a container's QEMU has no ptrace
  imports: [debugpy]  # its modules load only through its own search path
  system-packages: {apt: [gdb-minimal], dnf: [gdb]}
  run: |
    python - <<'END'
    import pathlib, subprocess, sys
    import debugpy._vendored.force_pydevd, pydevd
    assert pydevd.USING_CYTHON
    injector = pathlib.Path(pydevd.__file__).parent / "pydevd_attach_to_process/add_code_to_python_process.py"
    wait = "import sys, time; print(flush=True)\nwhile not sys.argv[1:]: time.sleep(0.1)\nprint(sys.argv[1])"
    waiting = subprocess.Popen([sys.executable, "-c", wait], stdout=subprocess.PIPE)
    try:
        waiting.stdout.readline()
        subprocess.run([sys.executable, injector, str(waiting.pid), "import sys; sys.argv += [6 * 7]"], check=True)
        assert waiting.communicate(timeout=120)[0] == b"42\n"
    finally:
        waiting.kill()
    END
