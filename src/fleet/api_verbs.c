/* On a node: what the front of `serve --fleet` may ask of a listening task. */
#include <errno.h>
#include <poll.h>

#include "api/behind_front.h"
#include "api/holdings.h"
#include "api/ledger.h"
#include "fleet/listener.h"
#include "fleet/node_options.h"
#include "fleet/request.h"
#include "remote/message.h"
#include "store/orders.h"

bool verb_serve(const struct node_task *task, const json_t *request, struct error *error)
{
    static struct server_settings settings;
    struct specification *specification = &settings.specification;
    const json_t *patterns = value_at(request, "image_patterns");
    for (size_t i = 0; i < json_array_size(patterns); i++)
        strings_add(&settings.image_patterns, text_in(patterns, i));
    settings.max_sandboxes = (uint32_t)MIN(number_at(request, "max_sandboxes"), FAMILY_MAX);
    specification->plan.is_unshared = flag_at(request, "is_unshared");
    if (!listener_claim(error) ||
        !request_read_options(value_at(request, "request"), specification, error) ||
        !node_options_apply(task->options, FOR_RUN, specification, error) ||
        !api_check_specification(specification, error))
        return false;
    ledger_set_scope(task->scope);
    message_send(USER_FD, json_object());
    close_fd(&(int){USER_FD});
    if (!api_serve_behind_front(&settings, HANDOVER_IN_FD, LIFELINE_FD, error))
        say("%s", error->text);
    return true;
}

bool verb_http(const struct node_task *task, const json_t *request, struct error *error)
{
    (void)task;
    (void)error;
    AUTO_JSON json_t *note = json_pack("{ss}", "domain", text_at(request, "domain"));
    message_send(USER_FD, json_object());
    while (!orders_send_json(HANDOVER_OUT_FD, note, USER_FD) && errno == EAGAIN)
        poll(&(struct pollfd){HANDOVER_OUT_FD, POLLOUT, 0}, 1, -1);
    return true;
}

bool verb_holdings(const struct node_task *task, const json_t *request, struct error *error)
{
    (void)request;
    ledger_set_scope(task->scope);
    json_t *holdings = holdings_here(error);
    return holdings && message_send(USER_FD, holdings);
}
