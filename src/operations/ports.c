#include "operations/ports.h"

#include "base/lock.h"
#include "store/orders.h"
#include "store/quarantine.h"

enum {
    TIMEOUT_MS = 30 * 1000
};

struct change {
    const char *order;
    bool (*make)(struct published_ports *ports, const char *text, struct error *error);
};

static bool find(struct sandbox_entry *entry, const char *name, struct error *error)
{
    if (!registry_find(entry, name, error))
        return false;
    if (text_equal(text_at(entry->record, "state"), "unreadable"))
        return fail_as(ERROR_DAMAGED, error, "%s is from a newer Bulkhead; upgrade this one", name);
    return !text_equal(text_at(entry->record, "kind"), "gate") ||
           fail_as(ERROR_INVALID, error, "%s is a gate, which publishes no ports", name);
}

static bool change_at_rest(struct sandbox_entry *entry, const struct published_ports *ports,
                           struct error *error)
{
    const char *name = registry_name(entry->record);
    if (!*text_at(entry->record, "name") || !flag_at(entry->record, "kept"))
        return fail_as(ERROR_NOT_RUNNING, error, "%s has ended, and cannot start again", name);
    if (*text_at(entry->record, "damage"))
        return fail_as(ERROR_DAMAGED, error, "%s: %s; `bulkhead start %s` writes it anew", name,
                       text_at(entry->record, "damage"), name);
    if (!quarantine_check(entry, error) || !published_ports_store(ports, entry, error))
        return false;
    notify("%s is not running, so that holds from its next start", name);
    return true;
}

static bool change_running(const struct sandbox_entry *entry, const struct change *change,
                           const char *port, struct error *error)
{
    const char *name = registry_name(entry->record);
    AUTO_JSON json_t *order = json_pack("{ss so}", "order", change->order, "port", json_text(port));
    AUTO_JSON json_t *answer = orders_send(entry, order, NULL, TIMEOUT_MS, error);
    if (!answer && strstr(error->text, "does not know"))
        return fail(error,
                    "%s was started by an older Bulkhead, which cannot change its ports; `bulkhead "
                    "stop %s`, change them, and `bulkhead start %s`",
                    name, name, name);
    return answer != NULL;
}

/* Whoever holds the sandbox's lock makes the change: its supervisor, or else we. It is tried here
 * first in either case, since an order's error comes back without its code. */
static bool change_ports(const char *name, const struct change *change, const char *port,
                         struct published_ports *ports, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct wait wait = {.what = "the sandbox to finish starting or ending"};
    if (!find(&entry, name, error))
        return false;
    do {
        bool is_at_rest = registry_claim(&entry, error);
        if ((!is_at_rest && error->code != ERROR_BUSY) ||
            !published_ports_load(ports, &entry, error) || !change->make(ports, port, error))
            return false;
        if (is_at_rest)
            return change_at_rest(&entry, ports, error);
        if (change_running(&entry, change, port, error))
            return true;
    } while (error->code == ERROR_NOT_RUNNING && wait_some_more(&wait, error));
    return false;
}

bool operation_port_add(const char *name, const char *port, struct published_ports *ports,
                        struct error *error)
{
    return change_ports(name, &(struct change){"port-add", published_ports_add_new}, port, ports,
                        error);
}

bool operation_port_remove(const char *name, const char *port, struct published_ports *ports,
                           struct error *error)
{
    return change_ports(name, &(struct change){"port-remove", published_ports_remove}, port, ports,
                        error);
}

bool operation_port_list(const char *name, struct published_ports *ports, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    return find(&entry, name, error) && published_ports_load(ports, &entry, error);
}
