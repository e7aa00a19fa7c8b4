/* bulkhead-gate. It allocates all that it will ever need, and only then meets a guest. */
#include <poll.h>
#include <unistd.h>

#include "gate/link/stand_in.h"
#include "gate/link/stream.h"
#include "gate/link/vhost_user.h"
#include "gate/uplink/sockets.h"
#include "gate/uplink/tap.h"
#include "jail/jail.h"

static bool await_config(struct gate_message *message, int *fd)
{
    struct pollfd control = {.fd = GATE_CONTROL_FD, .events = POLLIN};
    return poll(&control, 1, -1) == 1 &&
           gate_message_receive(GATE_CONTROL_FD, message, fd) == ARRIVED &&
           message->type == GATE_CONFIGURE;
}

int main(void)
{
    static struct gate gate;
    struct gate_message message;
    int fd;
    if (!await_config(&message, &fd)) {
        say("bulkhead-gate is a part of bulkhead, which starts it when needed");
        return EXIT_OWN_FAILURE;
    }
    if (!gate_open(&gate, &message.config, GATE_CONTROL_FD)) {
        struct error error;
        error_set_errno(&error, "cannot make an event loop");
        say("%s", error.text);
        return EXIT_OWN_FAILURE;
    }
    gate.link = gate.config.link == LINK_STREAM     ? stream_link_new(&gate)
                : gate.config.link == LINK_STAND_IN ? stand_in_new(&gate)
                                                    : vhost_user_new(&gate);
    gate.uplink = gate.config.has_tap ? tap_uplink_new(&gate, fd) : sockets_new(&gate);
    jail_self(&jail_gate, 0);
    gate_run(&gate);
    _exit(0);
}
