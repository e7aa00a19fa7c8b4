#include "network/flows.h"

#include "network/keep_alive.h"
#include "network/record_query.h"
#include "policy/host_service.h"

struct gate_flow {
    struct dial dial;
    struct flows *all;
    struct keep_alive keep_alive;
    uint32_t id;
};

static void pass_answer(struct dial *dial, enum answer answer, const char *why)
{
    (void)why;
    struct gate_flow *flow = CONTAINER_OF(dial, struct gate_flow, dial);
    struct gate_message message = {
        .type = GATE_DIAL_ANSWER, .id = flow->id, .answer = (uint8_t)answer};
    if (answer == ANSWER_YES && dial->to.protocol == IPPROTO_TCP) {
        message.has_peek_offset =
            setsockopt(dial->socket.fd, SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int)) == 0;
        if (dial->to.name && dial->purpose == DIAL_DIRECT)
            text_format(message.name, sizeof message.name, "%s", dial->to.name);
    }
    flow->all->answer(flow->all, &message, dial->socket.fd);
}

static bool give_to_inspector(struct dial *dial, int fd)
{
    struct flows *flows = CONTAINER_OF(dial, struct gate_flow, dial)->all;
    return flows->inspect(flows, fd, dial);
}

bool flows_dial(struct flows *flows, const struct gate_message *asked)
{
    if (flow_slot(asked->id) >= flows->dialer->budget.sockets_max ||
        flows->slots[flow_slot(asked->id)])
        return false;
    struct host *host =
        asked->is_ip6 ? NULL : hosts_by_address(&flows->dialer->hosts, asked->address);
    struct address address = address_from_ip4(asked->address);
    if (asked->is_ip6)
        memcpy(address.bytes, asked->address6, sizeof address.bytes);
    const struct destination to = {.name = host ? host->name : NULL,
                                   .address = host ? NULL : &address,
                                   .protocol = asked->protocol,
                                   .port = asked->port};
    struct gate_flow *flow = flows->slots[flow_slot(asked->id)] = allocate(1, sizeof *flow);
    flow->all = flows;
    flow->id = asked->id;
    flows->open++;
    dial_init(&flow->dial, flows->dialer, &to, pass_answer);
    if (!host && !asked->is_ip6 &&
        (is_synthetic(asked->address) || range_contains(&flows->dialer->hosts.range, &address)))
        dial_give_up(&flow->dial, "the sandbox's DNS never gave out this address");
    else if (host && to.protocol == IPPROTO_TCP && flows->is_inspected &&
             flows->is_inspected(flows, &to))
        dial_divert(&flow->dial, give_to_inspector);
    else
        dial_connect(&flow->dial);
    return true;
}

static void release(struct gate_flow *flow, const struct flow_report *report)
{
    keep_alive_stop(&flow->keep_alive);
    dial_end(&flow->dial, report);
    flow->all->slots[flow_slot(flow->id)] = NULL;
    flow->all->open--;
    free(flow);
}

static struct gate_flow *find(const struct flows *flows, uint32_t id)
{
    struct gate_flow *flow = flows->slots[flow_slot(id)];
    return flow && flow->id == id ? flow : NULL;
}

bool flows_hang_up(struct flows *flows, const struct gate_message *close)
{
    struct gate_flow *flow = find(flows, close->id);
    if (!flow)
        return false;
    if (close->refusal != REFUSAL_NONE)
        denials_add_hello(&flows->dialer->denials, &flow->dial.to, close->refusal, close->name);
    release(flow, &(struct flow_report){close->aborted, close->sent, close->received});
    return true;
}

static void pass_sign_of_life(struct keep_alive *keep_alive)
{
    struct gate_flow *flow = CONTAINER_OF(keep_alive, struct gate_flow, keep_alive);
    flow->all->answer(flow->all,
                      &(struct gate_message){.type = GATE_KEEP_ALIVE_ANSWER, .id = flow->id}, -1);
}

bool flows_keep_alive(struct flows *flows, const struct gate_message *probe)
{
    struct gate_flow *flow = find(flows, probe->id);
    if (!flow || flow->dial.to.protocol != IPPROTO_TCP || flow->dial.socket.fd < 0)
        return false;
    flow->keep_alive.dial = &flow->dial;
    flow->keep_alive.answered = pass_sign_of_life;
    keep_alive_ask(&flow->keep_alive);
    return true;
}

int flows_socket(const struct flows *flows, uint32_t id)
{
    const struct gate_flow *flow = find(flows, id);
    return flow ? flow->dial.socket.fd : -1;
}

void flows_abort_all(struct flows *flows)
{
    for (size_t i = 0; flows->open > 0; i++)
        if (flows->slots[i])
            release(flows->slots[i], NULL);
}

/* The first of each type is logged, before it leaves. -1 if it cannot be asked. */
static int ask_for_records(struct dialer *dialer, struct host *host, const struct rule *rule,
                           uint16_t type)
{
    uint64_t bit = UINT64_C(1) << type;
    if (dialer->sealed || event_log_full(dialer->log))
        return -1;
    if (!(host->types_asked & bit) &&
        !event_log_write(dialer->log, "records",
                         rule_describe(rule, json_pack("{ss ss}", "host", host->name, "type",
                                                       dns_type_name(type)))))
        return -1;
    host->types_asked |= bit;
    return record_query_start(host->name, type);
}

bool flows_look_up(struct flows *flows, const struct gate_message *lookup)
{
    struct dialer *dialer = flows->dialer;
    struct gate_message reply = {
        .type = GATE_LOOKUP_ANSWER, .id = lookup->id, .answer = ANSWER_DENIED};
    char name[NAME_SIZE];
    int records = -1;
    if (!name_canonical(lookup->name, name))
        return false;
    const struct destination to = {.name = name};
    struct verdict verdict = policy_judge_name(dialer->policy, name);
    if (verdict.decision != ALLOWED) {
        denials_add(&dialer->denials, &to, verdict);
    } else {
        struct host *host = hosts_find(&dialer->hosts, name);
        if (!host && !event_log_full(dialer->log) && (host = hosts_add(&dialer->hosts, name)))
            event_log_write(dialer->log, "lookup",
                            rule_describe(verdict.rule, destination_json(&to)));
        if (!host)
            denials_add_failure(
                &dialer->denials, &to,
                event_log_full(dialer->log) ? LOG_IS_FULL : "the sandbox has used too many names");
        reply.answer = host ? ANSWER_YES : ANSWER_FAILED;
        reply.address = host ? host->synthetic : 0;
        /* Behind a proxy no name is resolved here. */
        if (host && lookup->record_type && !dialer->proxy && !is_host_service(name) &&
            (records = ask_for_records(dialer, host, verdict.rule, lookup->record_type)) < 0)
            reply.answer = ANSWER_FAILED;
    }
    flows->answer(flows, &reply, records);
    return true;
}
