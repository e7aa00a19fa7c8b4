#include "supervisor/service.h"

#include "supervisor/counter_files.h"
#include "supervisor/counter_report.h"
#include "supervisor/start_event.h"
#include "supervisor/stdio_relays.h"
#include "supervisor/tap_device.h"

enum {
    PUBLISH_INTERVAL_MS = 1000,
    LAST_MESSAGES_PATIENCE_MS = 500
};

static bool publish(struct service *service, struct error *error)
{
    const struct service_plan *plan = service->plan;
    service->published_version = service->network.messages_heard;
    return (!plan->json_path || counters_write_json(plan->json_path, &service->network, error)) &&
           (!plan->prometheus_path ||
            counters_write_prometheus(plan->prometheus_path, &service->network, error));
}

/* Monitoring that cannot be written is no reason to cut a VM off. */
static void publish_or_say(struct timer *timer)
{
    static bool has_failed;
    struct error error;
    bool published = publish(CONTAINER_OF(timer, struct service, publishing), &error);
    if (!published && !has_failed)
        say("%s", error.text);
    has_failed = !published;
}

bool service_start(struct service *service, const struct service_plan *plan, json_t *fields,
                   struct error *error)
{
    AUTO_JSON json_t *description = fields;
    AUTO_CLOSE int tap = -1;
    service->plan = plan;
    service->log.fd = -1;
    service->publishing.fire = publish_or_say;
    if (!loop_open(&service->loop))
        return fail_errno(error, "cannot make an event loop");
    if (plan->tap_name && (tap = tap_device_open(plan->tap_name, error)) < 0)
        return false;
    watch_set(&service->loop, &service->signals, EPOLLIN);
    json_object_set_new(description, "tap",
                        plan->tap_name ? json_text(plan->tap_name) : json_null());
    service->has_started =
        start_event_write(&service->log, &plan->policy, json_incref(description), error) &&
        network_start(&service->network, &service->loop, plan->config, take_fd(&tap), &plan->policy,
                      &service->log, error) &&
        publish(service, error) && stdio_relay_messages(error);
    return service->has_started;
}

bool service_turn(struct service *service, struct error *error)
{
    if (service->published_version != service->network.messages_heard &&
        !timer_running(&service->publishing))
        timer_start(&service->loop, &service->publishing, PUBLISH_INTERVAL_MS);
    loop_turn(&service->loop, false);
    return network_check(&service->network, error);
}

void service_stop(struct service *service)
{
    if (!service->plan)
        return;
    network_stop(&service->network);
    if (service->has_started)
        publish_or_say(&service->publishing);
    if (service->log.fd >= 0)
        event_log_write(&service->log, "end",
                        json_pack("{so so}", "denials",
                                  denials_report(&service->network.dialer.denials), "network",
                                  counters_json(&service->network.counters, false)));
    stdio_await_messages(-1, LAST_MESSAGES_PATIENCE_MS);
    network_free(&service->network);
    event_log_close(&service->log);
    loop_close(&service->loop);
}
