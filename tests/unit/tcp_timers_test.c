/* What the gate does over minutes and hours, on a clock of our own, and what only the rig sees. */
#include <sys/socket.h>
#include <unistd.h>

#include "rig.h"
#include "unit.h"

enum {
    SECOND = 1000,
    MINUTE = 60 * SECOND,
    STEP = 50
};

static struct rig *rig;
static int far;
static uint32_t first; /* the number of the gate's first byte */

static void guest_sends(uint8_t flags, uint32_t sequence, uint32_t acknowledged, uint16_t window)
{
    rig_give_segment(rig, &(struct segment){.key = rig_key(false),
                                            .flags = flags,
                                            .sequence = sequence,
                                            .acknowledged = first + acknowledged,
                                            .window = window});
}

static int dial(void **state __attribute__((unused)))
{
    struct gate_message message;
    rig = rig_new();
    guest_sends(FLAG_SYN, 0, 0, 1000);
    INVARIANT(rig_hear(rig, &message));
    far = rig_connect(rig, &message, true, "");
    first = rig->last.sequence + 1;
    return 0;
}

static int open_flow(void **state)
{
    dial(state);
    guest_sends(FLAG_ACK, 1, 0, 1000);
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    close(far);
    rig_free(rig);
    return 0;
}

/* The time until the gate's next segment, or 0 if there is none for ten minutes. */
static uint64_t silence(void)
{
    unsigned before = rig->segments_seen;
    for (uint64_t waited = STEP; waited <= 10 * MINUTE; waited += STEP) {
        rig_pass_time(rig, STEP);
        if (rig->segments_seen != before)
            return waited;
    }
    return 0;
}

static bool was_closed(void)
{
    struct gate_message message;
    return rig_hear(rig, &message) && message.type == GATE_CLOSE;
}

static void far_side_writes(const char *text)
{
    assert_int_equal(write(far, text, strlen(text)), strlen(text));
    rig_settle(rig);
}

TEST(an_unanswered_handshake_is_repeated_and_then_given_up)
{
    assert_int_equal(silence(), 200);
    assert_int_equal(rig->last.flags, FLAG_SYN | FLAG_ACK);
    while (!(rig->last.flags & FLAG_RST))
        assert_int_not_equal(silence(), 0);
    assert_true(was_closed());
}

TEST(retransmission_backs_off_to_a_cap_and_stops_when_acknowledged)
{
    far_side_writes("data");
    for (uint64_t expected = 200; expected < 200 * SECOND; expected *= 2) {
        assert_int_equal(silence(), MIN(expected, 30 * SECOND));
        assert_int_equal(rig->last.sequence, first);
        assert_int_equal(rig->last.length, 4);
    }
    guest_sends(FLAG_ACK, 1, 4, 1000);
    assert_int_equal(silence(), MINUTE);
    assert_int_equal(rig->last.length, 0);
}

TEST(a_fin_is_retransmitted_like_data)
{
    shutdown(far, SHUT_WR);
    rig_settle(rig);
    assert_true(rig->last.flags & FLAG_FIN);
    assert_int_equal(silence(), 200);
    assert_true(rig->last.flags & FLAG_FIN);
    assert_int_equal(rig->last.sequence, first);
}

TEST(a_half_closed_flow_lives_as_long_as_the_guest_answers)
{
    guest_sends(FLAG_ACK | FLAG_FIN, 1, 0, 1000);
    for (int i = 0; i < 20; i++) {
        assert_int_equal(silence(), MINUTE);
        assert_int_equal(rig->last.sequence, first - 1);
        guest_sends(FLAG_ACK, 2, 0, 1000);
    }
    far_side_writes("late");
    assert_int_equal(rig->last.length, 4);
    assert_false(was_closed());
}

static void assert_reset_after(uint64_t milliseconds)
{
    assert_false(was_closed());
    assert_int_equal(silence(), milliseconds);
    assert_true(rig->last.flags & FLAG_RST);
    assert_true(was_closed());
}

TEST(data_is_retransmitted_12_times_and_then_given_up)
{
    far_side_writes("data");
    for (int i = 0; i < 12; i++) {
        assert_int_not_equal(silence(), 0);
        assert_int_equal(rig->last.length, 4);
    }
    assert_reset_after(30 * SECOND);
}

TEST(a_flow_that_the_guest_forgot_is_probed_4_times_and_then_reclaimed)
{
    for (int i = 0; i < 4; i++) {
        assert_int_equal(silence(), MINUTE);
        assert_int_equal(rig->last.flags, FLAG_ACK);
    }
    assert_reset_after(MINUTE);
}

TEST(a_zero_window_is_probed_for_as_long_as_the_guest_answers)
{
    guest_sends(FLAG_ACK, 1, 0, 0);
    far_side_writes("waiting");
    for (int i = 0; i < 30; i++) {
        assert_in_range(silence(), 200, 30 * SECOND);
        assert_int_equal(rig->last.length, 0);
        guest_sends(FLAG_ACK, 1, 0, 0);
    }
    guest_sends(FLAG_ACK, 1, 0, 1000);
    assert_int_equal(rig->last.length, 7);
}

TEST(a_paused_guest_keeps_its_flows)
{
    rig->guest_paused = true;
    far_side_writes("data");
    for (int minutes = 0; minutes < 600; minutes++)
        rig_pass_time(rig, MINUTE);
    rig->guest_paused = false;
    rig_settle(rig);
    assert_int_equal(rig->last.length, 4);
    assert_false(was_closed());
}

TEST(an_idle_udp_flow_gives_its_slot_back)
{
    struct gate_message message;
    guest_sends(FLAG_RST, 1, 0, 0);
    assert_true(was_closed());
    rig_give_datagram(rig, rig_key(false).address, 123, NULL, 0);
    assert_true(rig_hear(rig, &message));
    int peer = rig_connect(rig, &message, false, "");
    rig_pass_time(rig, 2 * MINUTE - SECOND);
    assert_false(was_closed());
    rig_pass_time(rig, SECOND);
    assert_true(was_closed());
    close(peer);
}

TEST(the_ipv6_route_is_renewed_unasked_but_never_piles_up)
{
    for (int minutes = 0; minutes < 30; minutes++)
        rig_pass_time(rig, MINUTE);
    assert_int_equal(rig->advertisements_seen, 3);
    rig->guest_paused = true;
    for (int minutes = 0; minutes < 600; minutes++)
        rig_pass_time(rig, MINUTE);
    rig->guest_paused = false;
    rig_settle(rig);
    assert_int_equal(rig->advertisements_seen, 4);
}

/* No time passes here, so whatever the supervisor hears was sent at once. */
TEST(drops_are_reported_at_once_and_sampled_fairly)
{
    /* The guest's checksum lands in the TCP header's length, and only then is the frame dropped. */
    static uint8_t record[1000] = {VNET_NEEDS_CSUM, [VNET_CSUM_START] = 46};
    unsigned samples[BH_RULE_COUNT] = {0}, reports = 0;
    struct gate_message message, last = {0};
    struct writer out = writer_of(record + REPLY_NETWORK - 2, 2 + IP4_SIZE);
    put_be16(&out, ETHER_IP4);
    put_ip4_header(&out, &(struct reply){.protocol = PROTO_TCP, .length = 954}, 0, 0);
    store_be32(record + 58, 0x5000aeff);
    for (int i = 0; i < 2 * SAMPLES_MAX + 1; i++) {
        rig_give_record(rig, record, i < 2 * SAMPLES_MAX ? 20 : sizeof record);
        while (gate_message_receive(rig->supervisor, &message, NULL) == ARRIVED) {
            reports += message.type == GATE_COUNTERS;
            if (message.type == GATE_SAMPLE)
                samples[(last = message).sample.rule]++;
        }
    }
    assert_int_equal(reports, 2);
    assert_in_range(samples[BH_FRAME_SHORT], 1, SAMPLES_MAX / (BH_RULE_COUNT - 1));
    assert_int_equal(samples[BH_TCP_HEADER], 1);
    assert_int_equal(last.sample.full_length, sizeof record);
    assert_int_equal(last.sample.length, SAMPLE_SIZE);
    assert_memory_equal(last.sample.bytes, record, SAMPLE_SIZE);
    gate_count(&rig->gate, VQ_LOOP);
    assert_int_equal(gate_message_receive(rig->supervisor, &message, NULL), ARRIVED);
    assert_int_equal(message.counters.other[VQ_LOOP], 1);
}

TEST(segmentation_offload_keeps_the_boundaries_of_datagrams)
{
    uint8_t record[BH_HEADER_SIZE + ETHERNET_SIZE + IP4_SIZE + UDP_SIZE + 25] = {
        0, GSO_UDP_SEGMENTS, [VNET_GSO_SIZE] = 10, [BH_HEADER_SIZE] = 1, [24] = 0x08};
    const struct flow_key key = rig_key(false);
    struct writer out = writer_of(record + REPLY_NETWORK, IP4_SIZE + UDP_SIZE);
    struct gate_message message;
    put_ip_header(
        &out, &(struct reply){key.guest_address, key.address, PROTO_UDP, .length = UDP_SIZE + 25});
    put_be32(&out, 0x00010001);
    rig->link.features |= BH_FEATURE_HOST_USO;
    rig_give_record(rig, record, sizeof record);
    assert_true(rig_hear(rig, &message));
    int peer = rig_connect(rig, &message, false, "");
    for (int left = 25; left > 0; left -= 10)
        assert_int_equal(read(peer, record, sizeof record), MIN(left, 10));
    close(peer);
}

TEST(queries_beyond_those_that_may_wait_are_dropped)
{
    static const uint8_t query[] = {[5] = 1, [12] = 1, 'a', 0, 0, 1, 0, 1};
    struct gate_message message;
    for (int i = 0; i <= LOOKUPS_MAX; i++) {
        rig_give_datagram(rig, gateway6, 53, query, sizeof query);
        assert_int_equal(rig_hear(rig, &message), i < LOOKUPS_MAX);
    }
    assert_int_equal(rig->gate.counters.other[LIMIT_LOOKUPS], 1);
}

#define WHEN_OPEN(name) cmocka_unit_test_setup_teardown(name, open_flow, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_unanswered_handshake_is_repeated_and_then_given_up, dial,
                                        tear_down),
        WHEN_OPEN(retransmission_backs_off_to_a_cap_and_stops_when_acknowledged),
        WHEN_OPEN(a_fin_is_retransmitted_like_data),
        WHEN_OPEN(a_half_closed_flow_lives_as_long_as_the_guest_answers),
        WHEN_OPEN(data_is_retransmitted_12_times_and_then_given_up),
        WHEN_OPEN(a_flow_that_the_guest_forgot_is_probed_4_times_and_then_reclaimed),
        WHEN_OPEN(a_zero_window_is_probed_for_as_long_as_the_guest_answers),
        WHEN_OPEN(a_paused_guest_keeps_its_flows),
        WHEN_OPEN(an_idle_udp_flow_gives_its_slot_back),
        WHEN_OPEN(queries_beyond_those_that_may_wait_are_dropped),
        WHEN_OPEN(segmentation_offload_keeps_the_boundaries_of_datagrams),
        WHEN_OPEN(drops_are_reported_at_once_and_sampled_fairly),
        WHEN_OPEN(the_ipv6_route_is_renewed_unasked_but_never_piles_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
