/* Sorts accepted frames by protocol, and keeps out what has no place on this link. */
#include "gate/uplink/sockets.h"

#include <string.h>

#include "base/io.h"
#include "frame/parse.h"
#include "gate/uplink/arp.h"
#include "gate/uplink/dhcp.h"
#include "gate/uplink/icmp.h"
#include "gate/uplink/neighbours.h"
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
        return is_ip4(packet->source);
    uint32_t pseudo = sum_addresses(packet->source, packet->destination, protocol, packet->length);
    return sum_fold(pseudo + sum_bytes(packet->bytes, packet->length)) == 0xffff;
}

static bool is_on_link(struct ip_address address)
{
    return address.bytes[0] == 0xfe && address.bytes[1] >> 6 == 2;
}

static bool is_in_guests_prefix(struct ip_address address)
{
    return ip_shares_bytes(address, gateway6, GUEST_PREFIX6_BITS / 8);
}

static bool is_from_guest(const struct packet *packet)
{
    if (is_ip4(packet->source))
        return ip4_of(packet->source) == GUEST_ADDRESS;
    return !is_gateway(packet->source) &&
           (is_in_guests_prefix(packet->source) ||
            (is_on_link(packet->source) && is_gateway(packet->destination)));
}

/* Not "this network", loopback, multicast, reserved or broadcast; and nothing else on the link. */
static bool is_one_remote_host(struct ip_address address)
{
    uint32_t ip4 = ip4_of(address), first = ip4 >> 24;
    if (is_ip4(address))
        return first != 0 && first != 127 && first < 224 && ip4 != (GUEST_ADDRESS | ~GUEST_NETMASK);
    return is_gateway(address) ||
           !(ip_shares_bytes(address, (struct ip_address){0}, 8) || address.bytes[0] == 0xff ||
             is_on_link(address) || is_in_guests_prefix(address));
}

static bool may_pass(struct sockets *sockets, const struct packet *packet, uint8_t protocol)
{
    bool has_ports = protocol == PROTO_TCP || protocol == PROTO_UDP;
    if (!is_from_guest(packet))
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
    else if (protocol == PROTO_ICMP6 && neighbours_concerned(&packet))
        neighbours_take(sockets, &packet);
    else if (!may_pass(sockets, &packet, protocol))
        return;
    else if (protocol == PROTO_TCP)
        tcp_take(sockets, &packet);
    else if (protocol != PROTO_UDP)
        icmp_take(sockets, &packet);
    else if (dns_is_query(&packet))
        dns_take(sockets, &packet);
    else
        udp_take(sockets, &packet);
}

static struct packet packet_in(const struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    const uint8_t *ip = frame->bytes + layout->network;
    struct packet packet = {.bytes = frame->bytes + layout->transport,
                            .length = layout->length - layout->transport};
    if (frame->shape == BH_SEGMENT_UDP)
        packet.segment_size = frame->segment_size;
    if (layout->ip_version == 4) {
        packet.source = ip4_address(load_be32(ip + IP4_SOURCE));
        packet.destination = ip4_address(load_be32(ip + IP4_DESTINATION));
    } else {
        packet.source = ip6_address(ip + IP6_SOURCE);
        packet.destination = ip6_address(ip + IP6_DESTINATION);
        packet.is_from_link = ip[IP6_NEXT + 1] == HOP_LIMIT_ON_LINK && !layout->is_fragment;
    }
    return packet;
}

static void take_ip(struct sockets *sockets, const struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    struct packet packet = packet_in(frame);
    bool six = layout->ip_version == 6;
    bool carried = layout->protocol == PROTO_UDP ||
                   layout->protocol == (six ? PROTO_ICMP6 : PROTO_ICMP) ||
                   (layout->protocol == PROTO_TCP && !layout->is_fragment);
    if (!carried || (six && !carries_ip6(sockets))) {
        gate_count(sockets->gate, POLICY_PROTOCOL);
        return;
    }
    if (six && (is_ip4(packet.source) || is_ip4(packet.destination))) {
        gate_count(sockets->gate, is_ip4(packet.source) ? POLICY_SOURCE : POLICY_DEST);
        return;
    }
    if (is_from_guest(&packet) || packet.is_from_link)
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
    else if (frame->layout.ip_version != 0)
        take_ip(sockets, frame);
    else
        gate_count(sockets->gate, POLICY_PROTOCOL);
}

static void flush(struct uplink *uplink)
{
    tcp_flush_batch(sockets_of(uplink));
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
    if (message->type == GATE_KEEP_ALIVE_ANSWER) {
        tcp_server_is_alive(sockets_of(uplink), message->id);
        return;
    }
    INVARIANT(message->type == GATE_LOOKUP_ANSWER);
    dns_answered(sockets_of(uplink), message, fd);
}

static void reset(struct uplink *uplink)
{
    struct sockets *sockets = sockets_of(uplink);
    flows_abandon(&sockets->flows);
    record_queue_clear(&sockets->early_datagrams);
    reassembly_clear(&sockets->reassembly);
    neighbours_advertise_regularly(sockets);
}

struct uplink *sockets_new(struct gate *gate)
{
    struct sockets *sockets = allocate(1, sizeof *sockets);
    sockets->uplink = (struct uplink){.frame_flags = BH_TERMINATING,
                                      .take = take_frame,
                                      .flush = flush,
                                      .work = work,
                                      .answered = answered,
                                      .reset = reset};
    sockets->gate = gate;
    flows_init(&sockets->flows, sockets);
    random_fill(&sockets->hellos.hash_key, sizeof sockets->hellos.hash_key);
    neighbours_advertise_regularly(sockets);
    return &sockets->uplink;
}
