/* The gate's limits that take a clock of our own, or a supervisor that holds its answer back. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "rig.h"
#include "unit.h"

enum {
    FRAME_SIZE = 100,
    MORE_FRAGMENTS = 0x2000
};

static struct rig *rig;

static int tear_down(void **state __attribute__((unused)))
{
    rig_free(rig);
    return 0;
}

static uint64_t counted(enum counter counter)
{
    return rig->gate.counters.other[counter];
}

/* Half of a datagram of 16 bytes to a server. */
static void give_half(uint16_t id, bool is_second)
{
    uint8_t record[REPLY_NETWORK + IP4_SIZE + UDP_SIZE] = {[BH_HEADER_SIZE] = 1, [24] = 0x08};
    const struct flow_key key = rig_key(false);
    struct writer out = writer_of(record + REPLY_NETWORK, IP4_SIZE + UDP_SIZE);
    put_ip4_header(&out, &(struct reply){key.guest_address, key.address, PROTO_UDP, .length = 8},
                   id, is_second ? 1 : MORE_FRAGMENTS);
    put_be16(&out, id);
    put_be16(&out, key.port);
    put_be16(&out, 2 * UDP_SIZE);
    rig_give_record(rig, record, sizeof record);
}

static bool completes(uint16_t id)
{
    struct gate_message message;
    give_half(id, true);
    return rig_hear(rig, &message) && message.type == GATE_DIAL;
}

TEST(fragments_wait_for_5_seconds)
{
    rig = rig_new();
    give_half(1, false);
    give_half(2, false);
    rig_pass_time(rig, 4999);
    assert_true(completes(1));
    rig_pass_time(rig, 1);
    assert_false(completes(2));
}

/* No time passes, as within one batch of frames. */
TEST(a_ninth_partial_packet_takes_the_place_of_the_oldest)
{
    rig = rig_new();
    for (uint16_t id = 1; id <= 10; id++) {
        give_half(id, false);
        assert_int_equal(counted(BAD_FRAGMENTS), id > 8 ? id - 8 : 0);
    }
    for (uint16_t id = 3; id <= 10; id++)
        assert_true(completes(id));
    assert_false(completes(1));
    assert_false(completes(2));
}

TEST(datagrams_of_256_kib_await_their_socket)
{
    enum {
        COUNT = 8,
        SIZE = 256 * KIB / COUNT - 8
    };
    static uint8_t got[SIZE + 1];
    struct gate_message message;
    int near, far;
    rig = rig_new_with(&(struct gate_config){.mtu = MTU_MAX, .max_flows = 1});
    for (uint32_t i = 0; i < COUNT; i++) {
        if (i == COUNT - 1)
            rig_give_datagram(rig, rig_key(false).address, 9, got, SIZE + 1);
        rig_give_datagram(rig, rig_key(false).address, 9, rig_counting_bytes(i), SIZE);
    }
    assert_int_equal(counted(LIMIT_DATAGRAMS), 1);
    assert_true(rig_hear(rig, &message));
    assert_true(make_socket_pair(SOCK_DGRAM | SOCK_NONBLOCK, &near, &far));
    assert_int_equal(setsockopt(near, SOL_SOCKET, SO_SNDBUF, &(int){MIB}, sizeof(int)), 0);
    rig->gate.uplink->answered(
        rig->gate.uplink, &(struct gate_message){.type = GATE_DIAL_ANSWER, .id = message.id}, near);
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_int_equal(read(far, got, sizeof got), SIZE);
        assert_memory_equal(got, rig_counting_bytes(i), SIZE);
    }
    assert_int_equal(read(far, got, sizeof got), -1);
    close(far);
}

/* Both sides send as fast as the gate lets them. The frames are of a kind that gets no answer. */
static void flood_for(uint64_t milliseconds)
{
    static const uint8_t ignored[BH_HEADER_SIZE + FRAME_SIZE] = {
        [BH_HEADER_SIZE] = 1, [24] = 0x88, 0xb5};
    for (uint64_t passed = 0;; passed++) {
        for (int i = 0; i < 1000 && !rig->incoming; i++)
            rig_give_record(rig, ignored, sizeof ignored);
        for (int i = 0; i < 1000 && !gate_congested(&rig->gate); i++)
            gate_send(&rig->gate, ignored, sizeof ignored);
        for (struct gate_message message; rig_hear(rig, &message);)
            continue;
        if (passed == milliseconds)
            return;
        rig_pass_time(rig, 1);
    }
}

static void assert_200_frames_a_second(struct gate_config config)
{
    enum {
        BURST = 200 / 10 + 1 /* the last one runs into debt */
    };
    config.mtu = MTU_DEFAULT;
    config.max_flows = 1;
    rig = rig_new_with(&config);
    rig_pass_time(rig, 60 * 1000);
    const uint64_t unasked = counted(FRAMES_TO_GUEST);
    for (uint64_t seconds = 0; seconds < 4; seconds++) {
        flood_for(seconds ? 1000 : 0);
        assert_int_equal(counted(FRAMES_FROM_GUEST), BURST + 200 * seconds);
        assert_int_equal(counted(FRAMES_TO_GUEST) - unasked, BURST + 200 * seconds);
    }
    assert_int_equal(counted(LIMIT_BACKLOG), 0);
}

TEST(packets_pass_at_their_rate_after_a_tenth_of_a_second_at_once)
{
    assert_200_frames_a_second((struct gate_config){.packets_per_second = 200});
}

TEST(bytes_pass_at_their_rate_after_a_tenth_of_a_second_at_once)
{
    assert_200_frames_a_second((struct gate_config){.bytes_per_second = 200 * FRAME_SIZE});
}

#define WITH_RIG(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(fragments_wait_for_5_seconds),
        WITH_RIG(a_ninth_partial_packet_takes_the_place_of_the_oldest),
        WITH_RIG(datagrams_of_256_kib_await_their_socket),
        WITH_RIG(packets_pass_at_their_rate_after_a_tenth_of_a_second_at_once),
        WITH_RIG(bytes_pass_at_their_rate_after_a_tenth_of_a_second_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
