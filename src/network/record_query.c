#include "network/record_query.h"

#include <netinet/in.h>
#include <pthread.h>
#include <resolv.h>
#include <stdatomic.h>

#include "base/io.h"
#include "base/text.h"
#include "wire/gate_message.h"

struct question {
    char name[NAME_SIZE];
    uint16_t type;
    int socket;
    uint8_t answer[NS_MAXMSG];
};

/* The threads may outlive whoever has started them. */
static atomic_uint open_questions;

/* As it is, and not beneath the host's search domains: those are names that no rule has allowed. */
static void *ask(void *context)
{
    AUTO_FREE struct question *question = context;
    struct __res_state resolver = {0};
    uint8_t query[NS_PACKETSZ];
    if (res_ninit(&resolver) == 0) {
        int size = res_nmkquery(&resolver, ns_o_query, question->name, ns_c_in, question->type,
                                NULL, 0, NULL, query, sizeof query);
        if (size > 0)
            size = res_nsend(&resolver, query, size, question->answer, sizeof question->answer);
        if (size > 0)
            send(question->socket, question->answer, MIN((size_t)size, sizeof question->answer),
                 MSG_NOSIGNAL);
        res_nclose(&resolver);
    }
    open_questions--;
    close_fd(&question->socket);
    return NULL;
}

int record_query_start(const char *name, uint16_t type)
{
    AUTO_CLOSE int ours = -1, gates = -1;
    pthread_t thread;
    if (open_questions >= RECORD_QUERIES_MAX ||
        !make_socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &ours, &gates))
        return -1;
    struct question *question = allocate(1, sizeof *question);
    text_format(question->name, sizeof question->name, "%s", name);
    question->type = type;
    question->socket = ours;
    open_questions++;
    if (pthread_create(&thread, NULL, ask, question) != 0) {
        open_questions--;
        free(question);
        return -1;
    }
    pthread_detach(thread);
    ours = -1;
    return take_fd(&gates);
}
