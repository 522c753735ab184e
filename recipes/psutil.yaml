name: psutil
license: BSD-3-Clause
build:
  kind: abi3
versions:
  "7.2.2": {sha256: "0746f5f8d406af344fd547f1c8daa5f5c33dbc293bb8d6a16d80b4bb88f59372"}
test:
  suite: true
  run: python -c "import os, psutil; assert psutil.Process().pid == os.getpid() and psutil.virtual_memory().total"
  may-fail:  # in the virtual machine
    test_combos: its helpers live for ten seconds, and an emulated machine takes longer to start them all
    test_create_time: it gives a process two seconds to start
    test_disk_partitions*: the machine has no disk
