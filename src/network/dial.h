/* The one place where connections are made: policy, resolver, policy again, log, connect. */
#pragma once

#include "network/denials.h"
#include "network/hosts.h"
#include "network/proxy.h"
#include "network/unsent.h"
#include "wire/gate_message.h"

/* What the dials of one sandbox share. */
struct dialer {
    struct loop *loop;
    const struct policy *policy;
    const struct proxy *proxy; /* NULL for none */
    struct event_log *log;
    struct hosts hosts;
    struct host proxy_host;
    struct denials denials;
    struct list dials;
    struct list spare_attempts;
    struct budget budget;
    struct unsent unsent;
    int routes;
    uint64_t connections_made;
    bool sealed; /* by a quarantine */
};

/* `max_flows` is the user's word, or 0. */
MUST_CHECK bool dialer_open(struct dialer *dialer, struct loop *loop, const struct policy *policy,
                            const struct proxy *proxy, uint32_t max_flows, struct event_log *log,
                            struct error *error);
/* Every dial must have been ended. What is still unsent is dropped. */
void dialer_close(struct dialer *dialer);

struct dial;
/* Called once, perhaps before the dial's start has returned. It may end the dial. With ANSWER_YES,
 * `dial->socket` is connected, and stays ours; otherwise `why` is a line for a person. */
typedef void dial_done(struct dial *dial, enum answer answer, const char *why);

struct dial {
    struct dialer *dialer;
    dial_done *done; /* NULL once it was called */
    struct destination to;
    const struct proxy *proxy; /* NULL if it goes directly */
    struct host_socket socket;
    enum {
        DIAL_DIRECT,      /* the guest's */
        DIAL_INSPECTED,   /* the guest's, which ends at the inspector */
        DIAL_FOR_COURIER, /* the other half of that */
    } purpose;
    struct dial *other_half; /* of the last two, while both last */

    struct list node;
    uint64_t number; /* in the log; 0 until it is there, and again once its end is */
    const struct rule *rule;
    struct address address;
    struct waiter waiter;
    struct timer timer;
    struct attempt {
        struct dial *dial;
        struct address address;
        bool is_hosts_own;
        struct watch watch;
        struct list spare;
    } attempts[HOST_ADDRESSES_MAX];
    size_t attempt_count, started, pending;
    uint64_t last_start;
    int last_errno;
    struct proxy_exchange exchange;
};

/* For the courier: TCP to a name that the guest has looked up. End it whatever the answer.
 * `guests` is the other half, or NULL. */
void dial_start(struct dial *dial, struct dialer *dialer, const char *name, uint16_t port,
                struct dial *guests, dial_done *done);
/* The same in two steps. A name in `to` must be from the dialer's table. */
void dial_init(struct dial *dial, struct dialer *dialer, const struct destination *to,
               dial_done *done);
void dial_connect(struct dial *dial);
/* In place of dial_connect(): joins the dial to a socket of our own, which `take` owns. */
void dial_divert(struct dial *dial, bool (*take)(struct dial *dial, int fd));
void dial_give_up(struct dial *dial, const char *why);
void dial_refuse(struct dial *dial, const char *why);
void dial_stop_trying(struct dial *dial);

/* The word of the jailed process that held a flow. The log has the kernel's where that is more. */
struct flow_report {
    bool aborted;
    uint64_t sent, received;
};

/* With no report, because its holder has gone, the flow is reset. */
void dial_end(struct dial *dial, const struct flow_report *report);

/* These stop whatever is being resolved, dialled, carried or still queued. The holders of open
 * flows find them reset. */
void dialer_cut_all(struct dialer *dialer);
/* After a change of policy, for what has lost its rule. `ended` is what the policy has lost, or
 * NULL. */
void dialer_judge_again(struct dialer *dialer, const struct policy *ended);
