/* Joins two sockets, so that each hears what the other says, and its end. */
#pragma once

#include "http/transport.h"

/* Opens a transport that splice_transports() can use. Owns `fd`. */
void splice_prepare(struct transport *transport, struct loop *loop, int fd);
/* Returns once both directions have ended, and closes both. */
void splice_transports(struct loop *loop, struct transport *one, struct transport *other);
/* The same for two plain sockets, which it owns. */
void splice_sockets(struct loop *loop, int one, int other);
