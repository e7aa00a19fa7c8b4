#include "policy/rule.h"

#include <ctype.h>
#include <idn2.h>
#include <strings.h>

#include "base/text.h"

static bool parse_port(const char *text, size_t length, uint16_t *port)
{
    uint64_t number;
    if (!text_to_number(text, length, UINT16_MAX, &number) || number == 0)
        return false;
    *port = (uint16_t)number;
    return true;
}

static bool parse_ports(char *text, struct rule *rule, struct error *error)
{
    for (const char *item; (item = strsep(&text, ","));) {
        if (rule->port_count == RULE_PORT_SPANS_MAX)
            return fail(error, "it lists more than %d ports; use a span such as 8000-8099",
                        RULE_PORT_SPANS_MAX);
        struct port_span *span = &rule->ports[rule->port_count++];
        const char *dash = strchr(item, '-'), *last = dash ? dash + 1 : item;
        if (!parse_port(item, strcspn(item, "-"), &span->first) ||
            !parse_port(last, strlen(last), &span->last) || span->first > span->last)
            return fail(error, "'%s' is not a port from 1 to 65535, or a span such as 8000-8099",
                        item);
    }
    return true;
}

static bool default_ports(struct rule *rule, struct error *error)
{
    if (rule->deny) {
        rule->ports[rule->port_count++] = (struct port_span){1, UINT16_MAX};
        return true;
    }
    if (rule->udp)
        return fail(error, "a UDP rule needs a port, as in udp://example.com:123");
    rule->ports[rule->port_count++] = (struct port_span){80, 80};
    rule->ports[rule->port_count++] = (struct port_span){443, 443};
    return true;
}

static bool is_ascii(const char *text)
{
    while (*text && isascii((unsigned char)*text))
        text++;
    return !*text;
}

static bool parse_name(const char *text, struct rule *rule, struct error *error)
{
    rule->kind = text_starts_with(text, "*.") ? RULE_WILDCARD : RULE_NAME;
    if (rule->kind == RULE_WILDCARD)
        text += 2;
    if (strchr(text, '*'))
        return fail(error, "* can only be the whole first label, as in *.example.com; "
                           "@public means every host that is not local");
    char *encoded = NULL;
    if (!is_ascii(text) && idn2_to_ascii_8z(text, &encoded, IDN2_NONTRANSITIONAL) != IDN2_OK)
        return fail(error, "'%s' is not a valid international name", text);
    bool valid = name_canonical(encoded ? encoded : text, rule->name);
    idn2_free(encoded);
    return valid || fail(error,
                         "'%s' is not a host name: use labels of up to 63 letters, digits, "
                         "- and _, with dots between them",
                         text);
}

static bool looks_like_address(const char *text)
{
    return *text == '[' || (isdigit((unsigned char)*text) && !text[strspn(text, "0123456789./")]);
}

static bool parse_host(const char *text, struct rule *rule, struct error *error)
{
    if (strcasecmp(text, "@public") == 0) {
        rule->kind = RULE_PUBLIC;
        return true;
    }
    if (*text == '@')
        return fail(error, "there is no preset %s; name the hosts, or use @public", text);
    if (!*text)
        return fail(error, "it names no host; write it like example.com or example.com:22");
    if (!looks_like_address(text))
        return strchr(text, '/') ? fail(error, "a rule names a host, not a path; leave out '%s'",
                                        strchr(text, '/'))
                                 : parse_name(text, rule, error);
    rule->kind = RULE_ADDRESS;
    rule->has_range = true;
    return range_parse(text, &rule->range, error);
}

/* Returns what follows the scheme, or NULL. */
static char *parse_scheme(char *text, struct rule *rule, struct error *error)
{
    char *end = strstr(text, "://");
    rule->udp = strncasecmp(text, "udp://", 6) == 0;
    rule->tcp = !rule->udp;
    if (!end)
        return text;
    char *rest = end + 3;
    if (rule->udp || strncasecmp(text, "tcp://", 6) == 0)
        return rest;
    error_set(error, "a rule names a host, not a URL; write %.*s", (int)strcspn(rest, "/"), rest);
    return NULL;
}

static bool parse_parts(char *text, struct rule *rule, struct error *error)
{
    char *range = text;
    char *host = parse_scheme(strsep(&range, "="), rule, error);
    if (!host)
        return false;
    char *bracket = strchr(host, ']');
    char *ports = strchr(bracket ? bracket : host, ':');
    if (ports && strchr(ports + 1, ':'))
        return fail(error, "an IPv6 address goes in brackets, as in [2001:db8::1]:443");
    if (ports)
        *ports++ = '\0';
    if (!parse_host(host, rule, error) ||
        !(ports ? parse_ports(ports, rule, error) : default_ports(rule, error)))
        return false;
    if (rule->deny && !ports && host == text)
        rule->udp = true;
    if (!range)
        return true;
    if (rule->deny || (rule->kind != RULE_NAME && rule->kind != RULE_WILDCARD))
        return fail(error, "only a rule that allows a name can have =RANGE");
    rule->has_range = true;
    return range_parse(range, &rule->range, error);
}

bool rule_parse(const char *text, bool deny, struct rule *rule, struct error *error)
{
    char scratch[RULE_TEXT_MAX];
    *rule = (struct rule){.deny = deny};
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (length >= sizeof rule->text)
        return fail(error, "the rule '%.40s...' is longer than %d bytes", text, RULE_TEXT_MAX - 1);
    memcpy(rule->text, text, length);
    memcpy(scratch, rule->text, sizeof scratch);
    return parse_parts(scratch, rule, error) ||
           fail(error, "cannot use the rule '%s': %s", rule->text, error->text);
}
