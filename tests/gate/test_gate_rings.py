"""Virtqueues and vhost-user: odd but honest use works, and bad use stops only what it should."""
import mmap
import os
import select
import struct

import pytest

from support import frontend as vu
from support.frontend import MEMORY_SIZE, MIB, NEXT, SPARE, TABLE, VMM_BASE, WRITE
from support.packets import ping_record as ping
from support.product import PLAIN, descriptors, wait_for


def assert_answered(guest, request):
    reply = guest.receive()
    assert reply and reply[50:len(request)] == request[50:]


def assert_works(guest):
    request = ping()
    guest.send(request)
    assert_answered(guest, request)


def test_a_record_may_be_split_anywhere(gate):
    guest, request = gate().guest(), ping()
    guest.memory[SPARE:SPARE + len(request)] = request
    for cut in range(len(request)):
        guest.tx.describe(0, SPARE, cut, NEXT, 9)
        guest.tx.describe(9, SPARE + 0x1003, 32, TABLE | WRITE)
        guest.tx.describe(0, SPARE + cut, 0, NEXT, 1, table=SPARE + 0x1003)
        guest.tx.describe(1, SPARE + cut, len(request) - cut, table=SPARE + 0x1003)
        guest.tx.offer(0)
        assert_answered(guest, request)


def test_a_buffer_may_cross_from_one_region_into_the_next(gate):
    guest, request = gate().frontend(), ping()
    far = SPARE + 2 * MIB + 5
    guest.regions = [(0, SPARE, VMM_BASE, 0), (SPARE, MIB, VMM_BASE + far, far)]
    guest.start()
    guest.memory[SPARE - 30:SPARE] = request[:30]
    guest.memory[far:far + len(request) - 30] = request[30:]
    guest.tx.describe(0, SPARE - 30, len(request))
    guest.tx.offer(0)
    assert_answered(guest, request)


def test_the_16_bit_indexes_wrap(gate):
    guest = gate().frontend()
    for ring in guest.rx, guest.tx:
        ring.offered = ring.seen = 65530
        ring.set_word(ring.used + 2, 65530)
        ring.set_word(ring.available + 2, 65530)
    guest.start(buffers=4)
    for _ in range(20):
        assert_works(guest)


@pytest.mark.parametrize("rule, descriptors", [
    ("vq-index", [(SPARE, 64, NEXT, 256)]),
    ("vq-loop", [(SPARE, 0, NEXT, 1), (SPARE, 0, NEXT, 0)]),
    ("vq-indirect", [(SPARE, 0, TABLE, 0)]),
    ("vq-indirect", [(SPARE, 24, TABLE, 0)]),
    ("vq-indirect", [(SPARE, 16, TABLE | NEXT, 0)]),
    ("vq-indirect", [(0x10000, 16, TABLE, 0)]),
    ("vq-direction", [(SPARE, 64, WRITE, 0)]),
    ("vq-address", [(MEMORY_SIZE - 10, 64, 0, 0)]),
    ("vq-address", [(2**64 - 10, 64, 0, 0)]),
    ("vq-address", [(MEMORY_SIZE, 16, TABLE, 0)]),
    ("vq-avail-jump", None),
])
def test_a_bad_ring_stops_its_queue_until_it_is_set_up_again(gate, rule, descriptors):
    served = gate()
    guest = served.guest()
    for index, descriptor in enumerate(descriptors or []):
        guest.tx.describe(index, *descriptor)
    guest.tx.offered += 0 if descriptors else guest.tx.size
    guest.tx.offer(0)
    assert guest.tx.has_failed()
    guest.tx.offered = 0
    guest.send(ping())
    guest.settle()
    assert guest.tx.used_index() == 0
    guest.start_ring(guest.tx)
    assert guest.receive()
    assert served.stop()[rule] == 1 and f"({rule})" in served.stderr


@pytest.mark.parametrize("field, value", [("size", 100), ("size", 0), ("table", 0x10008),
                                          ("used", MEMORY_SIZE - 2052),
                                          ("available", MEMORY_SIZE - 516)])
def test_a_ring_must_be_aligned_and_wholly_mapped(gate, field, value):
    served = gate()
    guest = served.frontend()
    setattr(guest.tx, field, value)
    guest.start()
    assert guest.tx.has_failed() and served.stop()["vq-layout"] == 1


def test_indirect_tables_must_have_been_negotiated(gate):
    served = gate()
    guest = served.guest(without=vu.INDIRECT)
    guest.tx.describe(0, SPARE, 16, TABLE)
    guest.tx.offer(0)
    assert guest.tx.has_failed() and served.stop()["vq-indirect"] == 1


def test_a_read_only_buffer_is_never_written(gate):
    served = gate()
    guest = served.guest(buffers=0)
    guest.rx.describe(0, SPARE, 4096)
    guest.rx.offer(0)
    guest.send(ping())
    assert guest.rx.has_failed() and guest.memory[SPARE:SPARE + 100] == bytes(100)


def test_an_oversized_frame_is_dropped_and_its_descriptor_returned(gate):
    served = gate()
    guest = served.guest()
    guest.tx.describe(0, 0, MEMORY_SIZE)
    guest.tx.offer(0)
    assert_works(guest)
    guest.settle()
    assert guest.tx.used_index() == 2 and served.stop()["frame-long"] == 1


def test_replies_wait_for_enough_buffers_and_are_never_cut(gate):
    guest, request = gate().frontend(receive_slot=256).start(buffers=3), ping(1000)
    guest.send(request)
    guest.settle()
    assert guest.rx.used_index() == 0
    guest.post(3)
    guest.post(4)
    assert_answered(guest, request)


def test_notifications_follow_the_event_indexes(gate):
    guest = gate().guest()
    guest.rx.want_call_at(2)
    for sent in 1, 2, 3:
        guest.send(ping())
        guest.settle()
        assert guest.rx.used_index() == guest.tx.word(guest.tx.used + 4 + 8 * 256) == sent
        assert bool(select.select([guest.rx.call_fd], [], [], 0)[0]) == (sent == 3)


def test_a_notification_that_would_block_does_not(gate):
    guest = gate().frontend()
    os.close(guest.rx.call_fd)
    guest.rx.call_fd = os.eventfd(0, 0)
    os.eventfd_write(guest.rx.call_fd, 2**64 - 2)
    guest.start().send(ping())
    guest.settle()
    assert guest.rx.used_index() == 1


def test_a_disabled_or_stopped_ring_is_left_untouched(gate):
    guest, request = gate().guest(), ping()
    guest.enable(guest.tx, False)
    guest.send(request)
    guest.settle()
    assert guest.tx.used_index() == 0
    guest.enable(guest.tx)
    assert_answered(guest, request)
    assert guest.ask(vu.GET_VRING_BASE, struct.pack("<II", 1, 0)) == 1 << 32 | 1
    guest.send(request)
    guest.settle()
    assert guest.tx.used_index() == 1


def test_written_pages_are_logged_during_a_migration(gate):
    guest, log_fd = gate().guest(), os.memfd_create("log")
    os.ftruncate(log_fd, 4096)
    assert guest.ask(vu.SET_LOG_BASE, struct.pack("<QQ", 4096, 0), [log_fd]) == 4096
    guest.set_features(guest.features | vu.LOG_ALL)
    guest.send_memory_table()
    assert_works(guest)
    guest.settle()
    log = int.from_bytes(mmap.mmap(log_fd, 4096)[:], "little")
    pages = {page for page in range(MEMORY_SIZE // 4096) if log >> page & 1}
    assert pages == {place // 4096 for place in (guest.rx.buffers, guest.rx.used, guest.tx.used)}
    guest.ask(vu.SEND_RARP, bytes(8))
    os.close(log_fd)


def test_a_ring_with_no_kick_descriptor_is_polled(gate):
    guest = gate().guest()
    guest.ask(vu.SET_VRING_KICK, struct.pack("<Q", 0x100 | guest.tx.index))
    for _ in range(3):
        guest.tx.offer(guest.place(request := ping()), kick=False)
        assert_answered(guest, request)


def test_an_interrupt_that_an_earlier_gate_owed_is_given(gate):
    guest = gate().frontend()
    for ring in guest.rx, guest.tx:
        ring.offered = ring.seen = 5
        ring.set_word(ring.available + 2, 5)
        ring.set_word(ring.used + 2, 5)
    guest.rx.want_call_at(5)
    guest.tx.want_call_at(4)
    guest.start().settle()
    assert select.select([guest.rx.call_fd, guest.tx.call_fd], [], [], 0)[0] == [guest.tx.call_fd]


def test_no_frame_exceeds_the_vmms_mtu_while_it_is_attached(gate):
    served = gate()
    guest = served.guest()
    refused = [guest.ask(vu.NET_SET_MTU, struct.pack("<Q", mtu))
               for mtu in (9000, 1400, 575, 65536)]
    guest.send(ping(1470))
    assert refused == [0, 0, 1, 1] and 1400 < len(guest.receive()) <= 26 + 1400
    guest.socket.close()
    guest = served.guest()
    guest.send(ping(1470))
    assert len(guest.receive()) == 26 + 1498 and served.stop()["link-mtu"] == 2


def test_a_chain_may_have_1024_descriptors_and_no_more(gate):
    served, request = gate(), ping()
    guest, table_at = served.guest(), SPARE + 4096
    guest.memory[SPARE:SPARE + len(request)] = request
    for count in 1023, 1024:  # and the one that points to them
        for index in range(count):
            guest.tx.describe(index, SPARE, 0 if index else len(request),
                              NEXT * (index < count - 1), index + 1, table=table_at)
        guest.tx.describe(0, table_at, 16 * count, TABLE)
        guest.tx.offer(0)
        guest.settle()
    assert_answered(guest, request)
    assert guest.tx.has_failed() and served.stop()["vq-loop"] == 1


def test_a_legacy_driver_is_named_as_the_cause(gate):
    served = gate()
    served.guest(without=vu.VERSION_1)
    assert served.stop()["link-legacy"] and "virtio 1" in served.stderr


def table(*regions):
    return struct.pack("<Q", len(regions)) + b"".join(struct.pack("<4Q", *r) for r in regions)


@pytest.mark.parametrize("rule, request_number, payload, fd_count", [
    ("mem-table", vu.SET_MEM_TABLE, table((0, MIB, 0, 0)), 0),
    ("mem-table", vu.SET_MEM_TABLE, table((0, MIB, 0, 0)), 2),
    ("mem-table", vu.SET_MEM_TABLE, table((0, MIB, 0, 0)), 20),
    ("mem-table", vu.SET_MEM_TABLE, table((0, MIB, 0, 0))[:-1], 1),
    ("mem-table", vu.SET_MEM_TABLE, table((0, MIB, 0, MEMORY_SIZE)), 1),
    ("mem-table", vu.SET_MEM_TABLE, table((0, MIB, 0, 2**64 - 1)), 1),
    ("mem-table", vu.SET_MEM_TABLE, table((2**64 - 1, MIB, 0, 0)), 1),
    ("mem-table", vu.SET_MEM_TABLE, table((0, MIB, 0, 0), (MIB - 1, MIB, MIB, 0)), 2),
    ("link-message", 999, b"", 1),
    ("link-message", vu.SET_FEATURES, bytes(4), 0),
    ("link-message", vu.SET_FEATURES, bytes(5000), 0),
    ("link-message", vu.SET_VRING_NUM, struct.pack("<II", 2, 256), 0),
    ("link-message", vu.SET_VRING_KICK, bytes(8), 0),
    ("link-message", vu.SET_VRING_KICK, bytes(8), 1),
], ids=lambda value: None if isinstance(value, (str, int)) else f"{len(value)}-bytes")
def test_a_bad_message_ends_the_link_and_leaks_nothing(gate, rule, request_number, payload,
                                                       fd_count):
    served = gate()
    before = descriptors(served.gate_pid)
    guest = served.guest()
    guest.tell(request_number, payload, [guest.memory_fd] * fd_count)
    assert guest.is_hung_up()
    wait_for(lambda: descriptors(served.gate_pid) == before)
    assert_works(served.guest())
    assert served.stop()[rule] == 1


def test_memory_that_shrinks_ends_the_link_and_not_the_gate(gate):
    served = gate()
    guest = served.guest()
    guest.tx.describe(0, SPARE, 100)
    os.ftruncate(guest.memory_fd, SPARE)
    guest.tx.offer(0)
    assert guest.is_hung_up()
    assert_works(served.guest())
    assert served.stop()["mem-shrink"] == 1


def test_memory_may_shrink_by_more_than_the_jail_could_replace(bulkhead, gate):
    bulkhead.program = [PLAIN / "bulkhead"]
    served, size = gate(), 1024 * MIB
    guest = served.frontend()
    os.ftruncate(guest.memory_fd, size)
    guest.regions = [(0, size, VMM_BASE, 0)]
    guest.start()
    guest.tx.describe(0, size - MIB, 60000)
    os.ftruncate(guest.memory_fd, SPARE)
    guest.tx.offer(0)
    assert guest.is_hung_up()
    assert served.stop()["mem-shrink"] == 1
