"""What a guest frees goes back to the host."""
import os
from contextlib import suppress
from pathlib import Path

from support.kept import directory_of, inside, qemu_of
from support.limits import GIB, MIB
from support.product import wait_for


def test_the_memory_and_the_disk_of_a_deleted_file(bulkhead):
    bulkhead.detach("--name", "box", "--no-workspace", "-v", "data:/data")
    # Not QEMU's resident size, which also grows as it maps what the template brought.
    ram, = [file for file in Path(f"/proc/{qemu_of(bulkhead, 'box')}/fd").iterdir()
            if os.path.getsize(file) == GIB]
    files = ram, directory_of(bulkhead, "box") / "disk", bulkhead.home / "state/volumes/data/disk"

    def held():
        return [512 * os.stat(file).st_blocks for file in files]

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
