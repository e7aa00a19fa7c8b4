/* The load of the network benchmark. Nothing looks at the bytes, so only the path is measured. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The server's ports. */
enum service {
    SINK = 5201, /* sends a byte for every RECEIPT_EVERY */
    SOURCE,
    ECHO,
    GREETER, /* sends one byte and hangs up */
    HOLDER,
    DATAGRAM_ECHO,
};

enum {
    BLOCK_SIZE = 256 * 1024,
    RECEIPT_EVERY = 16 * BLOCK_SIZE,
    DATAGRAM_SIZE = 1400
};

/* The client runs on either of two stacks: the kernel's, or its own on a vhost-user link.
 * A failure ends the process. */
void stack_open(uint32_t server, char **arguments);
int stack_connect(enum service service);
/* The same without waiting, for a connection that only receives. */
int stack_begin_connecting(enum service service);
void stack_send(int connection, size_t length);
/* Returns 0 at the end of the stream. */
size_t stack_receive(int connection);
void stack_close(int connection);
void stack_send_datagram(void);
/* False if none came for a while. */
bool stack_receive_datagram(void);
