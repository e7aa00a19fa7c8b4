/* The TCP translator. tcp_input.c handles the guest's segments, tcp_output.c what is sent to it,
 * and tcp_segment.c their format. tcp_write.c and tcp_read.c work the socket. */
#pragma once

#include "gate/uplink/sockets.h"

void tcp_take(struct sockets *sockets, const struct packet *packet);
/* Writes the batch. Only what the socket takes is acknowledged. */
void tcp_flush_batch(struct sockets *sockets);
/* Answers the keep-alive of that flow's guest. */
void tcp_server_is_alive(struct sockets *sockets, uint32_t flow_id);

/* Between the parts. */
extern const struct flow_kind tcp_flow;
void tcp_greet(struct flow *flow);
/* Repeats the last acknowledgement exactly, which is how TCP asks for a missing segment. */
void tcp_repeat_ack(struct flow *flow);
void tcp_rewind(struct flow *flow);
void tcp_restart_timer(struct flow *flow);
/* Closes a flow that the guest has forgotten. */
void tcp_abandon(struct flow *flow);

/* The flow's next bytes, from the frame being taken. They may wait in the batch. */
void tcp_write(struct flow *flow, const uint8_t *bytes, uint32_t length);
/* Writes what the guard had held and has approved. True if nothing of that is left. */
bool tcp_flush_held(struct flow *flow);

/* The number of new bytes now at segment_payload(). Notes the end of the stream. */
uint32_t tcp_peek(struct flow *flow, uint32_t wanted);
/* The same, into buffers that it borrows. False if it got none. */
bool tcp_peek_into_guest(struct flow *flow, struct loan *loan, uint32_t *length);
/* False if the socket has lost them. */
bool tcp_discard_acknowledged(struct flow *flow);
