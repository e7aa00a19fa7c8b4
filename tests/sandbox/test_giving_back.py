"""What a guest frees goes back to the host."""
import os
from contextlib import suppress

from support.kept import directory_of, inside, qemu_of
from support.limits import MIB, memory_of
from support.product import wait_for


def test_the_memory_and_the_disk_of_a_deleted_file(bulkhead):
    bulkhead.detach("--name", "box", "--no-workspace", "-v", "data:/data")
    disks = directory_of(bulkhead, "box") / "disk", bulkhead.home / "state/volumes/data/disk"

    def held():
        return [memory_of(qemu_of(bulkhead, "box"), "RssShmem"),
                *(512 * os.stat(disk).st_blocks for disk in disks)]

    def growth():
        return [now - then for now, then in zip(held(), before)]
    before = held()
    inside(bulkhead, "box", """echo stays > small
        for file in large /data/large; do dd if=/dev/zero of=$file bs=1M count=100 2>&1; done
        sync""")
    assert min(growth()) > 90 * MIB
    inside(bulkhead, "box", "rm large /data/large")
    with suppress(AssertionError):
        wait_for(lambda: max(growth()) < 50 * MIB, 60)
    assert max(growth()) < 50 * MIB, growth()
    assert inside(bulkhead, "box", "echo 3 > /proc/sys/vm/drop_caches; cat small") == "stays\n"
