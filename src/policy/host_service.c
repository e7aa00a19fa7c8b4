#include "policy/host_service.h"

#include "base/text.h"

const struct address host_service_address = {{[10] = 0xff, 0xff, 127, 0, 0, 1}};

bool is_host_service(const char *name)
{
    return name && text_equal(name, HOST_SERVICE_NAME);
}

static bool is_loopback(const struct range *range)
{
    const char *kind = range_local_kind(range);
    return kind && text_equal(kind, "loopback");
}

bool is_guests_own(const char *name, const struct address *address)
{
    return name ? text_equal(name, "localhost")
                : address && is_loopback(&(struct range){*address, 128});
}

bool host_service_warn(const struct rule *rule)
{
    char port[8] = "PORT";
    const char *name = rule->kind == RULE_NAME ? rule->name : NULL;
    if (rule->deny)
        return false;
    if (is_host_service(name) && !rule->names_ports) {
        notify("warning: '%s' allows nothing, since it names no port; write " HOST_SERVICE_NAME
               ":PORT",
               rule->text);
        return true;
    }
    if (!(rule->kind == RULE_ADDRESS ? is_loopback(&rule->range) : is_guests_own(name, NULL)))
        return false;
    if (rule->names_ports)
        text_format(port, sizeof port, "%u", rule->ports[0].first);
    notify("warning: '%s' does not reach this host, since a guest takes that for itself; allow "
           "%s" HOST_SERVICE_NAME ":%s, and use that name inside",
           rule->text, rule->udp ? "udp://" : "", port);
    return true;
}
