"""What a container can reach, and what reaches the tests."""

import os

from tests.support.index_servers import served_folder
from tests.support.projects import extension_project, log_of, members, record_of

CONNECT = "python -c 'import urllib.request as r; r.build_opener(r.ProxyHandler({{}})).open(\"{}\")'"


def test_a_build_gets_no_host_variable_socket_or_network_and_the_tests_none_of_its_leftovers(yard):
    with served_folder(yard.root) as url:
        before_all = f"""
            [[ $(ls /sys/class/net) == lo && -z $GITHUB_TOKEN && ! -e /var/run/docker.sock ]]
            if {CONNECT.format(url)} 2>/dev/null; then exit 1; fi
            if touch /opt/rvwheels/guest/x /opt/rvwheels/twin/x /opt/rvwheels/inbox/x 2>/dev/null; then exit 1; fi
            [[ $PLAIN == '$(touch /tmp/ran) ON' && ! -e /tmp/ran && $DERIVED == "$PREFIX/x 1.0" ]]
            [[ $G_SLICE == always-malloc ]]
            touch /usr/local/left-over left-over
        """
        build = {
            "before-all": before_all,
            "before-each": "ls /usr/local/left-over left-over; mkdir /tmp/once mine",
        }
        run = f"[[ ! -e /usr/local/left-over && -z $PLAIN && $OWN == 1.0 && $(ls) == LICENSE ]]\n{CONNECT.format(url)}"
        test = {"run": run, "env": {"OWN": "$VERSION"}, "sources": ["LICENSE"], "network": True}
        env = {"PLAIN": "$(touch /tmp/ran) ON", "DERIVED": "${PREFIX}/x $VERSION"}
        yard.add(pythons=["cp313", "cp314"], env=env, build=build, test=test)
        yard.build(env={"GITHUB_TOKEN": "secret"})
    assert len(yard.wheels) == 2


def test_the_host_follows_no_link_that_a_build_leaves(yard):
    secret = yard.root / "secret.whl"
    secret.write_text("secret")
    (yard.root / "victim").mkdir()
    build = {
        "driver": "script",
        "before-all": f"ln -s {yard.root}/victim /job/venv",
        "run": f"ln -s {secret} $WHEEL_DIR/tiny-1.0-cp313-cp313-linux_riscv64.whl",
    }
    yard.add({"README": ""}, build=build)
    assert "is not a readable regular file" in yard.build(expect=1).err
    assert not list((yard.root / "victim").iterdir())


def test_a_module_that_loads_a_library_which_only_the_image_has_fails(yard):
    loads = 'if (!dlopen("libsqlite3.so.0", RTLD_NOW)) return NULL;'
    yard.add(extension_project(top="#include <dlfcn.h>", on_import=loads))
    outcome = yard.build(expect=1)
    assert "tiny loads libsqlite3.so.0" in outcome.err
    assert not yard.wheels


def test_libraries_of_the_standard_library_and_the_policy_are_no_fault(yard):
    loads = 'if (!PyImport_ImportModule("ssl") || !dlopen("libstdc++.so.6", RTLD_NOW)) return NULL;'
    yard.add(extension_project(top="#include <dlfcn.h>", on_import=loads))
    assert "import tiny: ok" in log_of(yard.build().json["jobs"][0])


def test_an_instruction_beyond_rv64gc_dies_in_the_test(yard):
    zba = '__asm__ volatile(".option push; .option arch, +zba; sh1add t0, t0, t0; .option pop" ::: "t0");'
    yard.add(extension_project(on_import=zba), audit={"allow": {"isa-baseline": "said in error"}})
    outcome = yard.build(expect=1)
    assert "failed in step test" in outcome.err
    assert "tiny: Illegal instruction" in outcome.err


def test_a_bundled_library_needs_a_licence_and_a_waived_finding_its_reason(yard):
    before_all = """
        mkdir -p $PREFIX/lib
        echo 'int own(void) { return 42; }' | gcc -shared -fPIC -xc - -Wl,-soname,libown.so.1 -o $PREFIX/lib/libown.so.1
        ln -s libown.so.1 $PREFIX/lib/libown.so
        echo "libown's terms" >$PREFIX/COPYING
    """
    top = 'int own(void); long cycles(void) { long c; __asm__("rdcycle %0" : "=r"(c)); return c; }'
    files = extension_project(top=top, answer="own()", extension="libraries=['own']")
    yard.add(files, build={"before-all": before_all})
    refusal = yard.build(expect=1).err
    assert "libown" in refusal and "libraries" in refusal

    licenses = {"libraries": {"libown*": {"license": "MIT", "file": "$PREFIX/COPYING"}}}
    audit = {"allow": {"privileged-counter": "never called"}}
    yard.add(files, build={"before-all": before_all}, licenses=licenses, audit=audit, repair={"strip": True})
    yard.build()
    (wheel,) = yard.wheels
    assert b"libown's terms\n" in members(wheel).values()
    assert not any(b".debug_info" in content for content in members(wheel).values())
    assert [(found["rule"], found["waived"]) for found in record_of(wheel)["findings"]] == [
        ("privileged-counter", "never called")
    ]


def test_a_container_cannot_take_all_of_the_hosts_memory(yard):
    script = "cat /sys/fs/cgroup/memory.max || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"
    limit = int(yard.run("run", "--image=debian", "--", "sh", "-c", script).out)
    assert 0.5 < limit / (os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")) < 0.9
