#include "supervisor/ports.h"

#include "base/text.h"

/* A port as it was written. A guest port of 0 was left out. */
struct pattern {
    struct published_port port;
    bool has_address;
};

static bool parse_port(const char *text, uint16_t *port)
{
    uint64_t number = 0;
    bool valid = text_to_number(text, strlen(text), UINT16_MAX, &number);
    *port = (uint16_t)number;
    return valid && number > 0;
}

/* Cuts a port off the end of `text`, which is left empty if that was all of it. */
static bool take_last_port(char *text, uint16_t *port)
{
    char *colon = strrchr(text, ':');
    if (colon == text || !parse_port(colon ? colon + 1 : text, port))
        return false;
    *(colon ? colon : text) = '\0';
    return true;
}

static bool parse_pattern(const char *text, struct pattern *pattern)
{
    AUTO_FREE char *rest = copy_string(text);
    struct range range;
    struct error ignored;
    uint16_t last, before;
    if (!take_last_port(rest, &last))
        return false;
    bool has_both = take_last_port(rest, &before);
    if (!range_parse(*rest ? rest : "127.0.0.1", &range, &ignored) || range.bits != 128)
        return false;
    *pattern = (struct pattern){{range.base, has_both ? before : last, has_both ? last : 0}, *rest};
    return true;
}

static bool parse(const char *text, struct published_port *port, struct error *error)
{
    struct pattern pattern;
    if (!parse_pattern(text, &pattern) || !pattern.port.guest_port)
        return fail_as(ERROR_INVALID, error,
                       "'%s' is not [ADDRESS:]HOSTPORT:GUESTPORT, as in 8080:80", text);
    *port = pattern.port;
    return true;
}

static bool matches(const struct pattern *pattern, const struct published_port *port)
{
    const struct published_port *wanted = &pattern->port;
    return wanted->host_port == port->host_port &&
           (!wanted->guest_port || wanted->guest_port == port->guest_port) &&
           (!pattern->has_address ||
            memcmp(&wanted->address, &port->address, sizeof port->address) == 0);
}

static const struct published_port *find(const struct published_ports *ports,
                                         struct pattern pattern)
{
    for (size_t i = 0; i < ports->count; i++)
        if (matches(&pattern, &ports->ports[i]))
            return &ports->ports[i];
    return NULL;
}

bool published_ports_contain(const struct published_ports *ports, const struct published_port *port)
{
    return find(ports, (struct pattern){*port, true}) != NULL;
}

bool published_ports_add(struct published_ports *ports, const char *text, struct error *error)
{
    struct published_port port;
    if (!parse(text, &port, error))
        return false;
    if (ports->count == PUBLISHED_PORTS_MAX)
        return fail(error, "at most %d ports can be published", PUBLISHED_PORTS_MAX);
    ports->ports[ports->count++] = port;
    return true;
}

bool published_ports_add_new(struct published_ports *ports, const char *text, struct error *error)
{
    struct published_port port;
    if (!parse(text, &port, error))
        return false;
    const struct published_port *taken =
        find(ports, (struct pattern){{port.address, port.host_port, 0}, true});
    if (!taken)
        return published_ports_add(ports, text, error);
    return taken->guest_port == port.guest_port ||
           fail_as(ERROR_EXISTS, error,
                   "%s:%u leads to port %u already; `bulkhead port rm` frees it",
                   address_format(&port.address).text, port.host_port, taken->guest_port);
}

bool published_ports_remove(struct published_ports *ports, const char *text, struct error *error)
{
    struct pattern pattern;
    size_t kept = 0;
    if (!parse_pattern(text, &pattern))
        return fail_as(ERROR_INVALID, error,
                       "'%s' is not [ADDRESS:]HOSTPORT[:GUESTPORT], as in 8080", text);
    if (!find(ports, pattern))
        return fail_as(ERROR_NOT_FOUND, error,
                       "%s is not published; `bulkhead port ls` shows what is", text);
    for (size_t i = 0; i < ports->count; i++)
        if (!matches(&pattern, &ports->ports[i]))
            ports->ports[kept++] = ports->ports[i];
    ports->count = kept;
    return true;
}

json_t *published_ports_json(const struct published_ports *ports)
{
    json_t *list = json_array();
    for (const struct published_port *port = ports->ports; port < ports->ports + ports->count;
         port++)
        json_array_append_new(list, json_sprintf("%s:%u:%u", address_format(&port->address).text,
                                                 port->host_port, port->guest_port));
    return list;
}

json_t *published_port_json(const struct published_port *port)
{
    return json_pack("{ss si si}", "address", address_format(&port->address).text, "host_port",
                     port->host_port, "guest_port", port->guest_port);
}
