/* The values of the headers that the courier sets. They come on a socket of their own, so that no
 * JSON parser leaves copies of them in our memory. Each packet is the header's index, in one byte,
 * and its value. We close the socket once the sender has shut it, and all are with the courier. */
#include <sys/socket.h>

#include "network/inspection/state.h"

static void value_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct inspection_state *state = CONTAINER_OF(watch, struct inspection_state, imposed_values);
    char packet[1 + SECRET_VALUE_MAX + 1] = "";
    ssize_t length = recv(watch->fd, packet, sizeof packet - 1, MSG_DONTWAIT);
    if (length <= 0)
        watch_close(state->dialer->loop, watch);
    for (size_t i = 0, index = 0; length > 0 && i < state->secrets->count; i++) {
        const struct secret *secret = state->secrets->items[i];
        if (secret->is_imposed && index++ == (uint8_t)packet[0] && !state->has_ended)
            hand_over_value(state, secret, packet + 1, 0);
    }
    explicit_bzero(packet, sizeof packet);
}

int inspection_await_values(struct inspection *inspection, struct error *error)
{
    struct inspection_state *state = inspection->running;
    int theirs = -1;
    if (!state || state->has_ended) {
        error_set(error, "it sets no headers, or has lost its courier in a quarantine");
        return -1;
    }
    watch_close(state->dialer->loop, &state->imposed_values);
    state->imposed_values.ready = value_arrived;
    if (!make_socket_pair(SOCK_SEQPACKET, &state->imposed_values.fd, &theirs))
        error_set_errno(error, "cannot make a socket pair");
    else
        watch_set(state->dialer->loop, &state->imposed_values, EPOLLIN);
    return theirs;
}
