/* Sorts accepted frames by protocol, and keeps out what has no place on this link. */
#include "gate/uplink/sockets.h"

#include <string.h>

#include "base/io.h"
#include "frame/parse.h"
#include "gate/uplink/arp.h"
#include "gate/uplink/dhcp.h"
#include "gate/uplink/icmp.h"
#include "gate/uplink/reply.h"
#include "gate/uplink/tcp.h"
#include "gate/uplink/udp.h"

static struct sockets *sockets_of(struct uplink *uplink)
{
    return CONTAINER_OF(uplink, struct sockets, uplink);
}

static bool checksum_holds(const struct packet *packet, uint8_t protocol)
{
    if (protocol == PROTO_UDP && load_be16(packet->bytes + UDP_CHECKSUM) == 0)
        return true;
    uint32_t pseudo = protocol == PROTO_ICMP ? 0
                                             : sum_addresses(packet->source, packet->destination,
                                                             protocol, packet->length);
    return sum_fold(pseudo + sum_bytes(packet->bytes, packet->length)) == 0xffff;
}

/* Not "this network", loopback, multicast, reserved or broadcast. */
static bool is_one_remote_host(uint32_t address)
{
    uint32_t first = address >> 24;
    return first != 0 && first != 127 && first < 224 && address != (GUEST_ADDRESS | ~GUEST_NETMASK);
}

static bool may_pass(struct sockets *sockets, const struct packet *packet, uint8_t protocol)
{
    bool has_ports = protocol != PROTO_ICMP;
    if (packet->source != GUEST_ADDRESS)
        gate_count(sockets->gate, POLICY_SOURCE);
    else if (!is_one_remote_host(packet->destination) ||
             (has_ports && (load_be16(packet->bytes) == 0 || load_be16(packet->bytes + 2) == 0)))
        gate_count(sockets->gate, POLICY_DEST);
    else
        return true;
    return false;
}

static void take_packet(struct sockets *sockets, struct packet packet, uint8_t protocol,
                        bool has_checksum)
{
    if (protocol == PROTO_UDP) {
        /* The frame core has seen this only for datagrams that came in one piece. */
        uint32_t stated = load_be16(packet.bytes + UDP_LENGTH);
        if (stated < UDP_SIZE || stated > packet.length) {
            gate_count_drop(sockets->gate, BH_UDP_LENGTH);
            return;
        }
        packet.length = stated;
    }
    if (has_checksum && !checksum_holds(&packet, protocol))
        gate_count(sockets->gate, BAD_CHECKSUM);
    else if (protocol == PROTO_UDP && dhcp_is_request(&packet))
        dhcp_take(sockets, &packet);
    else if (!may_pass(sockets, &packet, protocol))
        return;
    else if (protocol == PROTO_TCP)
        tcp_take(sockets, &packet);
    else if (protocol == PROTO_ICMP)
        icmp_take(sockets, &packet);
    else if (dns_is_query(&packet))
        dns_take(sockets, &packet);
    else
        udp_take(sockets, &packet);
}

static void take_ip4(struct sockets *sockets, const struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    const uint8_t *ip = frame->bytes + layout->network;
    struct packet packet = {.source = load_be32(ip + IP4_SOURCE),
                            .destination = load_be32(ip + IP4_DESTINATION),
                            .bytes = frame->bytes + layout->transport,
                            .length = layout->length - layout->transport};
    bool carried = layout->protocol == PROTO_UDP || layout->protocol == PROTO_ICMP ||
                   (layout->protocol == PROTO_TCP && !layout->is_fragment);
    if (!carried) {
        gate_count(sockets->gate, POLICY_PROTOCOL);
        return;
    }
    if (packet.source == GUEST_ADDRESS)
        memcpy(sockets->guest_mac, frame->bytes + MAC_SIZE, MAC_SIZE);
    if (!layout->is_fragment || reassemble(&sockets->reassembly, sockets->gate, frame, &packet))
        take_packet(sockets, packet, layout->protocol, !frame->checksum_pending);
}

static void take_frame(struct uplink *uplink, struct bh_frame *frame)
{
    struct sockets *sockets = sockets_of(uplink);
    bool to_group = frame->bytes[0] & 1;
    if (frame->layout.network != ETHERNET_SIZE)
        gate_count(sockets->gate, POLICY_VLAN);
    else if (!to_group && memcmp(frame->bytes, gateway_mac, MAC_SIZE) != 0)
        gate_count(sockets->gate, POLICY_MAC);
    else if (frame->layout.ethertype == ETHER_ARP)
        arp_take(sockets, frame);
    else if (frame->layout.ip_version == 4)
        take_ip4(sockets, frame);
    else
        gate_count(sockets->gate, POLICY_PROTOCOL);
}

static bool work(struct uplink *uplink)
{
    return flows_work(&sockets_of(uplink)->flows);
}

static void answered(struct uplink *uplink, const struct gate_message *message, int fd)
{
    if (message->type == GATE_DIAL_ANSWER) {
        flows_answered(&sockets_of(uplink)->flows, message, fd);
        return;
    }
    INVARIANT(message->type == GATE_LOOKUP_ANSWER && fd < 0);
    dns_answered(sockets_of(uplink), message);
}

static void reset(struct uplink *uplink)
{
    struct sockets *sockets = sockets_of(uplink);
    flows_abandon(&sockets->flows);
    record_queue_clear(&sockets->early_datagrams);
    reassembly_clear(&sockets->reassembly);
}

struct uplink *sockets_new(struct gate *gate)
{
    struct sockets *sockets = allocate(1, sizeof *sockets);
    sockets->uplink = (struct uplink){.frame_flags = BH_TERMINATING,
                                      .take = take_frame,
                                      .work = work,
                                      .answered = answered,
                                      .reset = reset};
    sockets->gate = gate;
    flows_init(&sockets->flows, sockets);
    random_fill(&sockets->hellos.hash_key, sizeof sockets->hellos.hash_key);
    return &sockets->uplink;
}
