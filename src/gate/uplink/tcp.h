/* The TCP translator. tcp_input.c handles the guest's segments, tcp_output.c what is sent to it,
 * and tcp_segment.c their format. */
#pragma once

#include "gate/uplink/sockets.h"

void tcp_take(struct sockets *sockets, const struct packet *packet);

/* Between the two halves. */
extern const struct flow_kind tcp_flow;
void tcp_greet(struct flow *flow);
/* Repeats the last acknowledgement exactly, which is how TCP asks for a missing segment. */
void tcp_repeat_ack(struct flow *flow);
/* Writes what the guard had held and has approved. True if nothing of that is left. */
bool tcp_flush_held(struct flow *flow);
void tcp_rewind(struct flow *flow);
void tcp_restart_timer(struct flow *flow);
/* Closes a flow that the guest has forgotten. */
void tcp_abandon(struct flow *flow);
