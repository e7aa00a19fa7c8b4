/* The guest's name server. It forwards no query: the supervisor says whether a name is allowed and
 * which address stands for it, and asks for its other records itself. */
#pragma once

#include "base/loop.h"
#include "gate/uplink/ip_address.h"
#include "wire/gate_message.h"

struct sockets;
struct packet;

struct query {
    bool waiting;
    struct ip_address guest, server;
    uint16_t guest_port, id, flags;
    uint16_t type;
    uint16_t question_size;
    uint8_t question[NAME_SIZE + 1 + 4]; /* as it came, since some resolvers check its case */
};

/* One whose records are still to come from the host's name servers. */
struct record_query {
    struct sockets *sockets;
    struct query query;
    struct watch answer;
};

/* Answers come in order, so the slots are a ring. */
struct lookups {
    uint32_t next;
    struct query queries[LOOKUPS_MAX];
    struct record_query record_queries[RECORD_QUERIES_MAX];
};

bool dns_is_query(const struct packet *datagram);
void dns_take(struct sockets *sockets, const struct packet *datagram);
void dns_answered(struct sockets *sockets, const struct gate_message *answer, int fd);
