/* The ways in which a dial ends: its holder is done with it, or it is cut. */
#include "network/dial.h"

/* Nobody can tell which of an inspected flow's requests a rule let in, and a dial that is still
 * pending may be on its way to an address that only one of the rules allows. */
static struct permission permission_of(const struct dial *dial)
{
    return (struct permission){dial->to, dial->purpose != DIAL_DIRECT || dial->done};
}

static void log_end(struct dial *dial, bool aborted, const struct flow_report *report)
{
    if (!dial->number)
        return;
    struct socket_counts counts = host_socket_count(&dial->socket);
    counts.sent -= MIN(dial->exchange.sent, counts.sent);
    if (report) {
        counts.sent = MAX(report->sent, counts.sent);
        counts.received = report->received || !aborted ? report->received : counts.received;
    }
    json_t *fields = destination_json(&dial->to);
    json_object_update_new(fields,
                           json_pack("{sI sb sb sI sI}", "flow", (json_int_t)dial->number,
                                     "connected", dial->socket.fd >= 0, "aborted", aborted, "sent",
                                     (json_int_t)(counts.sent & INT64_MAX), "received",
                                     (json_int_t)(counts.received & INT64_MAX)));
    if (dial->socket.is_udp && !report)
        json_object_set_new(fields, "uncounted", json_true());
    event_log_write(dial->dialer->log,
                    dial->purpose == DIAL_FOR_COURIER ? "upstream-close" : "close", fields);
    dial->number = 0;
}

void dial_end(struct dial *dial, const struct flow_report *report)
{
    struct dialer *dialer = dial->dialer;
    struct host_socket *socket = &dial->socket;
    bool aborted = !report || report->aborted || socket->is_cut;
    bool is_ours_alone = dial->purpose == DIAL_INSPECTED; /* a loopback socket, which has no port */
    dial_stop_trying(dial);
    list_remove(&dial->node);
    buffer_free(&dial->exchange.reply);
    if (dial->other_half)
        dial->other_half->other_half = NULL;
    if (aborted || socket->is_udp)
        host_socket_cut(socket);
    log_end(dial, aborted, report);
    if (socket->fd < 0)
        return;
    if (!socket->is_cut) {
        const struct permission permission = permission_of(dial);
        unsent_finish(&dialer->unsent, socket, &permission, !is_ours_alone);
        return;
    }
    budget_unwatch(&dialer->budget, socket);
    close_fd(&socket->fd);
    if (!is_ours_alone)
        budget_give_back(&dialer->budget, socket->is_udp);
}

/* Only the gate counts datagrams, so their flow is logged once the gate has seen it cut. */
static void cut(struct dial *dial)
{
    if (dial->done) {
        dial_refuse(dial, "its permission has ended");
    } else if (dial->socket.fd >= 0) {
        host_socket_cut(&dial->socket);
        if (!dial->socket.is_udp)
            log_end(dial, true, NULL);
    }
}

struct change {
    const struct policy *current, *ended;
};

static bool is_lost(const struct permission *permission, const void *context)
{
    const struct change *change = context;
    if (!change || policy_judge(change->current, &permission->to).decision != ALLOWED)
        return true;
    return change->ended && permission->is_uncertain &&
           policy_judge(change->ended, &permission->to).decision != DENIED_BY_DEFAULT;
}

static void cut_dials(struct dialer *dialer, const struct change *change)
{
    /* An answer may end any dial, so none is held on to meanwhile. */
    struct list unseen = {0};
    list_insert_after(&dialer->dials, &unseen);
    list_remove(&dialer->dials);
    list_init(&dialer->dials);
    while (!list_empty(&unseen)) {
        struct dial *dial = CONTAINER_OF(unseen.next, struct dial, node);
        const struct permission permission = permission_of(dial);
        list_remove(&dial->node);
        list_append(&dialer->dials, &dial->node);
        if (is_lost(&permission, change))
            cut(dial);
        else
            dial->rule = policy_judge(dialer->policy, &dial->to).rule;
    }
}

void dialer_cut_all(struct dialer *dialer)
{
    cut_dials(dialer, NULL);
    unsent_cut(&dialer->unsent, NULL, NULL);
}

void dialer_judge_again(struct dialer *dialer, const struct policy *ended)
{
    const struct change change = {dialer->policy, ended};
    cut_dials(dialer, &change);
    unsent_cut(&dialer->unsent, is_lost, &change);
}
