#include "rig.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "frame/checksum.h"

static bool receive(struct link *link, uint8_t record[BH_RECORD_MAX], size_t *length)
{
    struct rig *rig = CONTAINER_OF(link, struct rig, link);
    if (!rig->incoming)
        return false;
    *length = rig->incoming_length;
    memcpy(record, rig->incoming, MIN(*length, BH_RECORD_MAX));
    rig->incoming = NULL;
    return true;
}

/* Whatever the gate sends must pass the gate's own checks. */
static enum delivery send_record(struct link *link, const uint8_t *record, size_t length)
{
    static uint8_t copy[BH_RECORD_MAX];
    const struct bh_config config = {BH_FEATURES_DEFAULT, MTU_DEFAULT, 0, 0};
    struct rig *rig = CONTAINER_OF(link, struct rig, link);
    struct bh_frame frame;
    if (rig->guest_paused)
        return DELIVER_LATER;
    memcpy(copy, record, length);
    INVARIANT(bh_frame_check(&config, copy, length, &frame) == BH_ACCEPTED);
    rig->advertisements_seen += frame.layout.protocol == PROTO_ICMP6 && frame.bytes[0] & 1;
    if (frame.layout.protocol == PROTO_TCP) {
        rig->segments_seen++;
        rig->last =
            segment_parse(&(struct packet){.bytes = frame.bytes + frame.layout.transport,
                                           .length = frame.layout.length - frame.layout.transport});
    }
    return DELIVERED;
}

static void do_nothing(struct link *link)
{
    (void)link;
}

struct rig *rig_new(void)
{
    return rig_new_with(&(struct gate_config){.mtu = MTU_DEFAULT, .max_flows = 16});
}

struct rig *rig_new_with(const struct gate_config *config)
{
    struct rig *rig = allocate(1, sizeof *rig);
    int control;
    signal(SIGPIPE, SIG_IGN); /* as in the gate's jail */
    INVARIANT(make_socket_pair(SOCK_SEQPACKET, &rig->supervisor, &control) &&
              set_nonblocking(control) && gate_open(&rig->gate, config, control));
    rig->link = (struct link){.gate = &rig->gate,
                              .features = BH_FEATURES_DEFAULT,
                              .detach = do_nothing,
                              .receive = receive,
                              .send = send_record,
                              .flush = do_nothing};
    rig->gate.link = &rig->link;
    rig->gate.link_attached = true;
    rig->gate.loop.now = 1;
    rig->gate.uplink = sockets_new(&rig->gate);
    return rig;
}

void rig_free(struct rig *rig)
{
    rig->gate.uplink->reset(rig->gate.uplink);
    free(CONTAINER_OF(rig->gate.uplink, struct sockets, uplink));
    close(rig->gate.control.fd);
    close(rig->supervisor);
    loop_close(&rig->gate.loop);
    free(rig);
}

struct rig *rig_shared(void)
{
    static struct rig *rig;
    if (!rig)
        rig = rig_new();
    rig->gate.loop.now = 1;
    rig->gate.uplink->reset(rig->gate.uplink);
    for (struct gate_message message; rig_hear(rig, &message);)
        continue;
    struct sockets *sockets = CONTAINER_OF(rig->gate.uplink, struct sockets, uplink);
    /* So that a finding repeats. */
    sockets->flows.hash_key = (struct hash_key){0};
    timer_stop(&sockets->flows.timer);
    timer_stop(&rig->gate.report_timer);
    rig->gate.counters = (struct counters){0};
    rig->segments_seen = 0;
    rig->last = (struct segment){0};
    return rig;
}

void rig_settle(struct rig *rig)
{
    /* A gate that never rests is a finding too. */
    for (int turns = 0; loop_run_ready(&rig->gate.loop, 0) + gate_work(&rig->gate) > 0; turns++)
        INVARIANT(turns < 10000);
}

void rig_pass_time(struct rig *rig, uint64_t milliseconds)
{
    rig->gate.loop.now += milliseconds;
    loop_run_timers(&rig->gate.loop);
    rig_settle(rig);
}

void rig_give_record(struct rig *rig, const uint8_t *record, size_t length)
{
    rig->incoming = record;
    rig->incoming_length = length;
    rig_settle(rig);
}

struct ip_address rig_guest(struct ip_address peer)
{
    return is_ip4(peer) ? ip4_address(GUEST_ADDRESS) : (struct ip_address){{GUEST_ADDRESS6}};
}

struct flow_key rig_key(bool over_ip6)
{
    const struct ip_address server6 = {{0x20, 0x01, 0x0d, 0xb8, [15] = 7}};
    const struct ip_address server = over_ip6 ? server6 : ip4_address(IP4(192, 0, 2, 7));
    return (struct flow_key){server, rig_guest(server), 80, 40000, PROTO_TCP};
}

void rig_give_packet(struct rig *rig, struct ip_address destination, uint8_t protocol,
                     const uint8_t *transport, size_t length)
{
    static uint8_t record[BH_RECORD_MAX];
    struct writer out = writer_of(record, sizeof record);
    const struct reply header = {rig_guest(destination), destination, protocol,
                                 .length = (uint32_t)MIN(length, TRANSPORT4_MAX)};
    uint32_t field = protocol == PROTO_TCP   ? TCP_CHECKSUM
                     : protocol == PROTO_UDP ? UDP_CHECKSUM
                                             : 2;
    put_zeros(&out, BH_HEADER_SIZE);
    put_bytes(&out, gateway_mac, MAC_SIZE);
    put_bytes(&out, "\x02guest", MAC_SIZE);
    put_be16(&out, is_ip4(destination) ? ETHER_IP4 : ETHER_IP6);
    put_ip_header(&out, &header);
    uint8_t *body = record + out.used;
    put_bytes(&out, transport, header.length);
    if (field + 2 <= header.length) {
        store_be16(body + field,
                   sum_addresses(header.source, destination, protocol, header.length));
        checksum_finish(body, header.length, 0, field, protocol != PROTO_UDP);
    }
    rig_give_record(rig, record, out.used);
}

void rig_give_datagram(struct rig *rig, struct ip_address destination, uint16_t port,
                       const uint8_t *payload, size_t length)
{
    static uint8_t bytes[TRANSPORT4_MAX];
    struct writer out = writer_of(bytes, sizeof bytes);
    length = MIN(length, sizeof bytes - UDP_SIZE);
    put_be16(&out, 40000);
    put_be16(&out, port);
    put_be16(&out, UDP_SIZE + length);
    put_be16(&out, 0);
    put_bytes(&out, payload, length);
    rig_give_packet(rig, destination, PROTO_UDP, bytes, out.used);
}

const uint8_t *rig_counting_bytes(uint32_t first)
{
    static uint8_t bytes[64 * KIB + 256];
    for (size_t i = bytes[1] ? sizeof bytes : 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    return bytes + first % 256;
}

void rig_give_segment(struct rig *rig, const struct segment *segment)
{
    static uint8_t bytes[TRANSPORT4_MAX];
    struct writer out = writer_of(bytes, sizeof bytes);
    put_be16(&out, segment->key.guest_port);
    put_be16(&out, segment->key.port);
    put_be32(&out, segment->sequence);
    put_be32(&out, segment->acknowledged);
    put_u8(&out, segment->has_scale ? 0x60 : 0x50);
    put_u8(&out, segment->flags);
    put_be16(&out, segment->window);
    put_be32(&out, 0);
    if (segment->has_scale)
        put_bytes(&out, (uint8_t[]){1, 3, 3, segment->scale}, 4);
    put_bytes(&out, segment->payload ? segment->payload : rig_counting_bytes(segment->sequence),
              segment->length);
    rig_give_packet(rig, segment->key.address, PROTO_TCP, bytes, out.used);
}

bool rig_hear(struct rig *rig, struct gate_message *message)
{
    for (enum arrival arrival;
         (arrival = gate_message_receive(rig->supervisor, message, NULL)) != NOTHING_YET;) {
        INVARIANT(arrival == ARRIVED);
        if (message->type != GATE_COUNTERS && message->type != GATE_SAMPLE)
            return true;
    }
    return false;
}

int rig_connect(struct rig *rig, const struct gate_message *dial, bool with_peek_offset,
                const char *name)
{
    int near, far;
    INVARIANT(make_socket_pair(
        (dial->protocol == PROTO_TCP ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, &near, &far));
    if (with_peek_offset && dial->protocol == PROTO_TCP)
        setsockopt(near, SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int));
    struct gate_message answer = {
        .type = GATE_DIAL_ANSWER, .id = dial->id, .has_peek_offset = with_peek_offset};
    text_format(answer.name, sizeof answer.name, "%s", name);
    rig->gate.uplink->answered(rig->gate.uplink, &answer, near);
    rig_settle(rig);
    return far;
}
