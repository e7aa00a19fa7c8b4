/* A command outlives the call that started it, whose process stays as its keeper. That reads its
 * output, passes it to whoever listens, and takes orders on a socket. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "init/call/call.h"

/* One byte each. */
enum keeper_order {
    KEEPER_ADD_LISTENER, /* with its tunnel */
    KEEPER_LEND_INPUT,   /* the answer has the descriptor, if there is one */
    KEEPER_CLOSE_INPUT,
};

/* The command's description is the file of the same name, with ".json". */
static inline struct sockaddr_un keeper_address(uint64_t pid)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_format(address.sun_path, sizeof address.sun_path, CALLS_DIRECTORY "/process-%ju",
                (uintmax_t)pid);
    return address;
}
