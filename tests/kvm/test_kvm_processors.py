"""On a host with a real clock: under one that counts instructions, no QEMU boots two processors."""


def test_two_processors_boot_and_are_restored(bulkhead):
    script = "for cpu in 0 1; do taskset -c $cpu cut -d' ' -f39 /proc/self/stat & done | sort"
    for restored in False, True:
        output, result = bulkhead.result_of(script, "--cpus", 2, "--memory", "256M")
        assert (output, result["restored"]) == ("0\n1\n", restored)
