/* A gate with the sockets uplink, whose guest, supervisor, far side and clock are all ours. */
#pragma once

#include "gate/uplink/tcp_segment.h"

struct rig {
    struct gate gate;
    struct link link;
    int supervisor;
    const uint8_t *incoming; /* the record that the link gives next */
    size_t incoming_length;
    bool guest_paused;
    unsigned segments_seen; /* TCP segments sent to the guest */
    struct segment last;
    unsigned advertisements_seen; /* to all of the link's IPv6 nodes */
};

struct rig *rig_new(void);
struct rig *rig_new_with(const struct gate_config *config);
void rig_free(struct rig *rig);
/* The process's one rig, as good as new. Fuzzers cannot afford a fresh one for each input. */
struct rig *rig_shared(void);
/* Lets the gate do all that it can without time passing. */
void rig_settle(struct rig *rig);
void rig_pass_time(struct rig *rig, uint64_t milliseconds);
void rig_give_record(struct rig *rig, const uint8_t *record, size_t length);
/* The guest's address in the family of `peer`. */
struct ip_address rig_guest(struct ip_address peer);
/* Of a TCP flow to some server. */
struct flow_key rig_key(bool over_ip6);
/* From the guest's address, with a right checksum wherever `transport` has room for one. */
void rig_give_packet(struct rig *rig, struct ip_address destination, uint8_t protocol,
                     const uint8_t *transport, size_t length);
void rig_give_datagram(struct rig *rig, struct ip_address destination, uint16_t port,
                       const uint8_t *payload, size_t length);
/* 64 KiB that count up from `first`, modulo 256. */
const uint8_t *rig_counting_bytes(uint32_t first);
/* With no `payload`, each of its bytes is its own sequence number, modulo 256. */
void rig_give_segment(struct rig *rig, const struct segment *segment);
/* The gate's next message, other than counters and samples. False if there is none. */
bool rig_hear(struct rig *rig, struct gate_message *message);
/* Answers a dial with one end of a socket pair, and returns the other. `name` may be empty. */
int rig_connect(struct rig *rig, const struct gate_message *dial, bool with_peek_offset,
                const char *name);
