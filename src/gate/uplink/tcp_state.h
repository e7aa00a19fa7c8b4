/* What the gate remembers of a TCP flow. It buffers no data: bytes from the guest are acknowledged
 * once the socket took them, and bytes for the guest stay in the socket until it acknowledges. */
#pragma once

#include "base/base.h"

enum {
    WINDOW_MAX = 4 * MIB /* each way */
};

enum tcp_phase {
    TCP_DIALING,
    TCP_GREETING,
    TCP_OPEN
};

struct tcp_state {
    enum tcp_phase phase;

    /* From the guest. */
    uint32_t guest_initial;
    uint32_t expected;
    uint32_t our_window; /* as last announced */
    uint32_t probed_at;  /* when a keep-alive was last passed on: the clock's low bits */
    bool guest_finished;
    bool owes_ack;
    bool refused_data;   /* the socket took less than came; the rest must be asked for again */
    bool awaiting_space; /* EPOLLOUT is armed */

    /* To the guest. In order: discarded <= unacknowledged <= next <= highest. */
    uint32_t discarded;
    uint32_t unacknowledged;
    uint32_t next;
    uint32_t highest;
    uint32_t recovered_at; /* no second fast retransmission until this is acknowledged */
    uint32_t end;          /* where our FIN goes, if `socket_ended` */
    uint32_t guest_window;
    uint32_t window_from; /* the sequence number of the segment that set it */
    uint16_t segment_size;
    uint8_t guest_scale;
    bool scaled;
    uint8_t duplicate_acks;
    uint8_t retries;
    bool readable;
    bool reads_to_end; /* a short read no longer shows that the socket is drained */
    bool streaming;    /* the last read was large, so the next goes straight to the guest */
    bool socket_ended;
    bool socket_failed; /* the guest gets a reset, after the data that came before it */
    bool has_peek_offset;
    bool peek_offset_stale;
};

static inline bool fin_acknowledged(const struct tcp_state *tcp)
{
    return tcp->socket_ended && tcp->unacknowledged == tcp->end + 1;
}

static inline bool sequence_before(uint32_t a, uint32_t b)
{
    return (a - b) >> 31;
}
