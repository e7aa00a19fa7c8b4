/* Seeded properties of the frame core, alone and behind a ring that is rewritten as it is read. */
#include <pthread.h>

#include "canonical.h"
#include "frame_properties.h"
#include "gate/link/virtio_net.h"
#include "unit.h"

static size_t next_record(uint64_t *seed, struct bh_config *config, uint8_t *record)
{
    uint8_t bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)next_random(seed);
    struct reader choices = reader_of(bytes, sizeof bytes);
    return frame_from_choices(&choices, config, record);
}

TEST(every_output_is_canonical_and_gating_it_again_changes_nothing)
{
    static uint8_t record[BH_RECORD_MAX + 64];
    uint64_t seed = 1, seen = 0;
    for (int i = 0; i < 150000; i++) {
        struct bh_config config;
        uint64_t notes;
        size_t length = next_record(&seed, &config, record);
        seen |= UINT64_C(1) << frame_check_properties(&config, record, length, &notes);
        seen |= notes;
    }
    /* Otherwise the records were too tame to show anything. */
    for (enum bh_rule rule = BH_ACCEPTED; rule < BH_WORK_BUDGET; rule++)
        if (!(seen >> rule & 1))
            fail_msg("no record met %s", bh_rule_name(rule));
}

TEST(the_independent_checker_refuses_what_the_gate_would_have_changed)
{
    static uint8_t record[BH_RECORD_MAX + 64];
    uint64_t seed = 2;
    for (int i = 0; i < 20000; i++) {
        struct bh_config config;
        uint64_t notes;
        size_t length = next_record(&seed, &config, record);
        enum bh_rule rule = frame_check_properties(&config, record, length, &notes);
        bool beyond_its_remit =
            rule == BH_HDR_FEATURE || rule == BH_IP6_CHAIN || rule == BH_FRAG_BOUNDS;
        if (rule != BH_ACCEPTED && !beyond_its_remit &&
            !canonical_complaint(record, length, config.mtu))
            fail_msg("it accepts a record that %s drops", bh_rule_name(rule));
    }
}

enum {
    TABLE = 0,
    AVAILABLE = 256,
    USED = 512,
    BUFFER = 1024,
    RAM_SIZE = 8192
};
static _Alignas(16) uint8_t ram[RAM_SIZE];
static _Atomic bool racing = true;

/* Lays one record over another, byte by byte, and changes the descriptor's length with it. */
static void *rewrite_guest_memory(void *unused)
{
    static uint8_t record[BH_RECORD_MAX + 64];
    volatile uint8_t *shared = ram;
    for (uint64_t seed = 3; racing;) {
        struct bh_config config;
        size_t length = next_record(&seed, &config, record);
        length = MIN(length, RAM_SIZE - BUFFER);
        shared[TABLE + 8] = (uint8_t)length;
        shared[TABLE + 9] = (uint8_t)(length >> 8);
        for (size_t i = 0; i < MIN(length, 200); i++)
            shared[BUFFER + i] = record[i];
    }
    return unused;
}

TEST(rewriting_guest_memory_gets_no_unchecked_byte_through)
{
    static struct gate gate;
    static struct virtio_net net;
    static uint8_t scratch[BH_RECORD_MAX];
    const struct bh_config config = {UINT64_MAX, MTU_DEFAULT, VLAN_TAGS_MAX, 0};
    struct ring *ring = &net.rings[RING_FROM_GUEST];
    virtio_net_init(&net, &gate);
    net.link.features = FEATURE(FEATURE_VERSION_1);
    net.memory.regions[net.memory.count++] = (struct region){.size = RAM_SIZE, .mapping = ram};
    ring->started = true;
    ring->queue.size = 1;
    ring->queue.available_address = AVAILABLE;
    ring->queue.used_address = USED;
    ram[TABLE + 1] = BUFFER >> 8;
    pthread_t racer;
    assert_int_equal(pthread_create(&racer, NULL, rewrite_guest_memory, NULL), 0);
    /* Until the memory has changed under an accepted frame often enough, however threads are run.
     */
    for (unsigned raced = 0, offered = 1; raced < 300; offered++) {
        struct bh_frame frame;
        const uint8_t *output;
        uint8_t before[64];
        size_t length;
        ram[AVAILABLE + 2] = (uint8_t)offered;
        ram[AVAILABLE + 3] = (uint8_t)(offered >> 8);
        assert_true(net.link.receive(&net.link, gate.record, &length));
        memcpy(before, ram + BUFFER, sizeof before);
        bool accepted = bh_frame_check(&config, gate.record, length, &frame) == BH_ACCEPTED;
        sched_yield();
        while ((length = bh_frame_next(&frame, scratch, &output)) > 0)
            assert_null(canonical_complaint(output, length, config.mtu));
        raced += accepted && memcmp(before, ram + BUFFER, sizeof before) != 0;
    }
    racing = false;
    pthread_join(racer, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_output_is_canonical_and_gating_it_again_changes_nothing),
        cmocka_unit_test(the_independent_checker_refuses_what_the_gate_would_have_changed),
        cmocka_unit_test(rewriting_guest_memory_gets_no_unchecked_byte_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
