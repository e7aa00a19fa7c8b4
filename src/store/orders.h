/* What the user's other commands tell a running supervisor: one JSON object, and one in answer,
 * which has `error` if the order failed. */
#pragma once

#include "base/loop.h"
#include "store/sockets.h"

/* NULL on failure. If `fd` is not NULL it gets the descriptor that came with the answer, or -1. */
json_t *orders_send(const struct sandbox_entry *entry, const json_t *order, int *fd, int timeout_ms,
                    struct error *error);
/* Its two halves, for many supervisors at once. The first gives a socket or -1. */
int orders_post(const struct sandbox_entry *entry, const json_t *order);
json_t *orders_await(int socket, int *fd, int timeout_ms, struct error *error);
/* One packet, for a longer exchange. Neither waits. */
bool orders_send_json(int socket, const json_t *value, int fd);
json_t *orders_receive_json(int socket, int *fd);

enum {
    CALLERS_MAX = 8
};

struct orders {
    struct loop *loop;
    /* It may set `*fd`, which goes with the answer and is then closed. */
    bool (*obey)(struct orders *orders, const json_t *order, int *fd, struct error *error);
    struct watch listener;
    struct caller {
        struct orders *orders;
        struct watch watch;
    } callers[CALLERS_MAX];
    size_t calls;
};

/* Set `obey` first. */
MUST_CHECK bool orders_open(struct orders *orders, struct loop *loop,
                            const struct sandbox_entry *entry, struct error *error);
void orders_close(struct orders *orders);
