#include "gate/gate.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "frame/headers.h"

enum {
    TURN_BUDGET = 512 * KIB, /* each way, so that neither starves the other or the timers */
    REPORT_DELAY_MS = 250,
    MESSAGES_PER_TURN = 64,
    /* So that a flood under one rule leaves room for the evidence of every other. */
    SAMPLES_PER_RULE = SAMPLES_MAX / (BH_RULE_COUNT - 1),
};

void gate_fail(const char *why)
{
    say("%s", why);
    _exit(EXIT_OWN_FAILURE);
}

void gate_tell(struct gate *gate, const struct gate_message *message)
{
    /* This may block. The supervisor always reads, and until it does nothing should pass. */
    uint8_t bytes[GATE_MESSAGE_MAX];
    if (!packet_tell(gate->control.fd, bytes, gate_message_encode(message, bytes)))
        gate->stopping = true;
}

static void report_counters(struct timer *timer)
{
    struct gate *gate = CONTAINER_OF(timer, struct gate, report_timer);
    gate_tell(gate, &(struct gate_message){.type = GATE_COUNTERS, .counters = gate->counters});
}

/* The supervisor may quarantine the sandbox for a fault, so it hears of each kind's first at once.
 */
static void schedule_report(struct gate *gate, bool at_once)
{
    if (at_once)
        report_counters(&gate->report_timer);
    else if (!timer_running(&gate->report_timer))
        timer_start(&gate->loop, &gate->report_timer, REPORT_DELAY_MS);
}

void gate_count(struct gate *gate, enum counter counter)
{
    bool is_first = gate->counters.other[counter]++ == 0;
    schedule_report(gate, is_first && counter_info[counter].worth_telling);
}

void gate_count_drop(struct gate *gate, enum bh_rule rule)
{
    uint64_t earlier = gate->counters.dropped[rule]++;
    gate->sample.rule = (uint8_t)rule;
    if (earlier < SAMPLES_PER_RULE)
        gate_tell(gate, &(struct gate_message){.type = GATE_SAMPLE, .sample = gate->sample});
    schedule_report(gate, earlier == 0);
}

static bool link_usable(const struct gate *gate)
{
    return gate->link_attached && !gate->link_ending;
}

static bool may_move(struct gate *gate, struct throttle *throttle)
{
    bool was_waiting = timer_running(&throttle->wake);
    if (!link_usable(gate))
        return false;
    if (throttle_allows(throttle, &gate->loop))
        return true;
    if (!was_waiting)
        gate_count(gate, LIMIT_RATE);
    return false;
}

/* A large frame counts as the packets that it stands for. */
static uint64_t packets_in(uint64_t payload, uint64_t segment_size)
{
    return segment_size && payload ? (payload + segment_size - 1) / segment_size : 1;
}

static void count_sent(struct gate *gate, size_t size)
{
    gate_count(gate, FRAMES_TO_GUEST);
    gate->counters.other[BYTES_TO_GUEST] += size;
}

static bool deliver(void *context, const struct queued_record *record)
{
    struct gate *gate = context;
    size_t size = record->length - BH_HEADER_SIZE;
    if (!may_move(gate, &gate->to_guest) ||
        gate->link->send(gate->link, record->bytes, record->length) != DELIVERED)
        return false;
    throttle_charge(&gate->to_guest,
                    packets_in(size - load_le16(record->bytes + VNET_HDR_LEN),
                               load_le16(record->bytes + VNET_GSO_SIZE)),
                    size);
    count_sent(gate, size);
    return true;
}

void gate_send(struct gate *gate, const uint8_t *record, size_t length)
{
    gate->budget -= (int64_t)length + COST_OF_FRAME;
    if (!gate_congested(gate) &&
        deliver(gate, &(struct queued_record){record, (uint32_t)length, 0}))
        return;
    if (!record_queue_add(&gate->backlog, 0, record, length))
        gate_count(gate, LIMIT_BACKLOG);
}

void gate_borrow(struct gate *gate, struct loan *loan)
{
    if (gate->link->lend && link_usable(gate) && !gate_congested(gate) &&
        !gate->config.packets_per_second && !gate->config.bytes_per_second)
        gate->link->lend(gate->link, loan);
    else
        loan->length = 0;
}

void gate_send_lent(struct gate *gate, const uint8_t *headers, size_t size, size_t payload)
{
    gate->link->send_lent(gate->link, headers, size, payload);
    gate->budget -= (int64_t)(size + payload) + COST_OF_FRAME;
    count_sent(gate, size - BH_HEADER_SIZE + payload);
}

static void judge_record(struct gate *gate, uint8_t *record, size_t length)
{
    const struct bh_config config = {.features = gate->link->features,
                                     .mtu = gate->config.mtu,
                                     .max_vlan_tags = VLAN_TAGS_MAX,
                                     .flags = gate->uplink->frame_flags};
    struct bh_frame frame;
    /* The check mends in place, and may drop the frame after that. */
    gate->sample.full_length = (uint32_t)MIN(length, UINT32_MAX);
    gate->sample.length = (uint16_t)MIN(length, SAMPLE_SIZE);
    memcpy(gate->sample.bytes, record, gate->sample.length);
    enum bh_rule rule = bh_frame_check(&config, record, length, &frame);
    size_t size = length - MIN(length, BH_HEADER_SIZE);
    bool is_large = rule == BH_ACCEPTED && frame.shape != BH_PLAIN;
    throttle_charge(
        &gate->from_guest,
        is_large ? packets_in(frame.layout.length - frame.layout.payload, frame.segment_size) : 1,
        MIN(size, BH_FRAME_MAX));
    gate_count(gate, FRAMES_FROM_GUEST);
    gate->counters.other[BYTES_FROM_GUEST] += size;
    counters_add_verdict(&gate->counters, BH_ACCEPTED, frame.notes);
    if (rule == BH_ACCEPTED)
        gate->uplink->take(gate->uplink, &frame);
    else
        gate_count_drop(gate, rule);
    if (rule == BH_FRAME_MTU && gate->uplink->too_big)
        gate->uplink->too_big(gate->uplink, &frame);
}

static void release_records(struct gate *gate)
{
    if (gate->kept > 0)
        gate->uplink->flush(gate->uplink);
    gate->kept = 0;
}

static bool take_from_guest(struct gate *gate)
{
    struct uplink *uplink = gate->uplink;
    size_t length;
    gate->budget = TURN_BUDGET;
    while ((!uplink->finish || uplink->finish(uplink)) && gate->budget > 0) {
        if (gate->kept > KEPT_MAX)
            release_records(gate);
        uint8_t *record = gate->record + gate->kept;
        if (!may_move(gate, &gate->from_guest) || !gate->link->receive(gate->link, record, &length))
            return false;
        gate->budget -= (int64_t)MIN(length, BH_RECORD_MAX) + COST_OF_FRAME;
        judge_record(gate, record, length);
    }
    gate->counters.mended[BH_WORK_BUDGET]++;
    return true;
}

void gate_end_link(struct gate *gate)
{
    gate->link_ending = true;
}

static void detach_link(struct gate *gate)
{
    gate->link->detach(gate->link);
    gate->link_attached = gate->link_ending = false;
    gate->uplink->reset(gate->uplink);
    record_queue_clear(&gate->backlog);
    report_counters(&gate->report_timer);
    gate_tell(gate, &(struct gate_message){.type = GATE_LINK_ENDED});
}

bool gate_work(struct gate *gate)
{
    bool more = take_from_guest(gate);
    release_records(gate);
    gate->budget = TURN_BUDGET;
    record_queue_offer(&gate->backlog, true, deliver, gate);
    more |= gate->uplink->work(gate->uplink);
    if (link_usable(gate) && gate->link->flush)
        gate->link->flush(gate->link);
    if (gate->link_ending)
        detach_link(gate);
    return more;
}

static void control_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct gate *gate = CONTAINER_OF(watch, struct gate, control);
    for (int count = 0; count < MESSAGES_PER_TURN; count++) {
        struct gate_message message;
        int fd;
        enum arrival arrival = gate_message_receive(watch->fd, &message, &fd);
        if (arrival != ARRIVED) {
            gate->stopping |= arrival != NOTHING_YET;
            return;
        }
        if (message.type == GATE_LINK) {
            INVARIANT(!gate->link_attached && fd >= 0);
            gate->link_attached = true;
            gate->link->attach(gate->link, fd);
        } else if (message.type == GATE_SET_UP_TAP) {
            record_queue_clear(&gate->backlog); /* it was made for the old settings */
            gate->link->set_up(gate->link, &message.tap);
            gate_tell(gate, &(struct gate_message){.type = GATE_READY});
        } else {
            gate->uplink->answered(gate->uplink, &message, fd);
        }
    }
}

bool gate_open(struct gate *gate, const struct gate_config *config, int control_fd)
{
    gate->config = *config;
    gate->control = (struct watch){.fd = control_fd, .ready = control_ready};
    gate->report_timer.fire = report_counters;
    throttle_init(&gate->from_guest, config->packets_per_second, config->bytes_per_second);
    throttle_init(&gate->to_guest, config->packets_per_second, config->bytes_per_second);
    return loop_open(&gate->loop) && watch_try(&gate->loop, &gate->control, EPOLLIN);
}

void gate_run(struct gate *gate)
{
    gate_tell(gate, &(struct gate_message){.type = GATE_READY});
    for (bool busy = false; !gate->stopping; busy = gate_work(gate))
        loop_turn(&gate->loop, busy);
    if (gate->link_attached)
        detach_link(gate);
}
