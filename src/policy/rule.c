#include "policy/rule.h"

#include <ctype.h>
#include <idn2.h>
#include <strings.h>

#include "base/text.h"
#include "policy/path.h"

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
    rule->names_ports = true;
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
        return fail(error, "%s cannot have a scheme or ports; name its hosts instead", text);
    if (!*text)
        return fail(error, "it names no host; write it like example.com or example.com:22");
    if (!looks_like_address(text))
        return strchr(text, '/') ? fail(error,
                                        "a path needs methods and a scheme, as in 'GET "
                                        "https://%s'; or leave out '%s'",
                                        text, strchr(text, '/'))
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
    error_set(error, "its scheme is not tcp, udp, http or https; write %.*s with its port",
              (int)strcspn(rest, "/"), rest);
    return NULL;
}

/* Cuts `text` before its ports and returns those, or NULL. */
static bool split_ports(char *text, char **ports, struct error *error)
{
    char *bracket = strchr(text, ']');
    *ports = strchr(bracket ? bracket : text, ':');
    if (*ports && strchr(*ports + 1, ':'))
        return fail(error, "an IPv6 address goes in brackets, as in [2001:db8::1]:443");
    if (*ports)
        *(*ports)++ = '\0';
    return true;
}

static bool parse_range(const char *range, struct rule *rule, struct error *error)
{
    if (!range)
        return true;
    if (rule->deny || (rule->kind != RULE_NAME && rule->kind != RULE_WILDCARD))
        return fail(error, "only a rule that allows a name can have =RANGE");
    rule->has_range = true;
    return range_parse(range, &rule->range, error);
}

static bool parse_plain(char *text, struct rule *rule, struct error *error)
{
    char *range = text, *ports;
    char *host = parse_scheme(strsep(&range, "="), rule, error);
    if (!host || !split_ports(host, &ports, error) || !parse_host(host, rule, error) ||
        !(ports ? parse_ports(ports, rule, error) : default_ports(rule, error)))
        return false;
    rule->udp |= rule->deny && !ports && host == text;
    return parse_range(range, rule, error);
}

static bool parse_methods(char *text, struct rule *rule, struct error *error)
{
    bool any = false;
    char *rest;
    for (char *word = strtok_r(text, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest)) {
        size_t used = strlen(rule->methods);
        any |= text_equal(word, "*");
        for (char *at = word; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        if (word[strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")] && !text_equal(word, "*"))
            return fail(error, "'%s' is not a method; list them like GET,HEAD, or write *", word);
        if (!text_format(rule->methods + used, sizeof rule->methods - used, "%s%s,",
                         used ? "" : ",", word))
            return fail(error, "it lists too many methods; write * for all");
    }
    if (any)
        rule->methods[0] = '\0';
    return true;
}

static bool parse_inspected(char *text, char *url, struct rule *rule, struct error *error)
{
    bool is_tls = tolower((unsigned char)url[strlen("http")]) == 's';
    char *host = strstr(url, "://") + 3, *path = host + strcspn(host, "/"), *ports;
    char *range = strrchr(path, '=');
    *url = '\0';
    if (range && looks_like_address(range + 1) && strpbrk(range, ".:"))
        *range++ = '\0';
    else
        range = NULL;
    if (!*path || (!*text && !path[1]))
        return fail(
            error,
            "it names no path; write %.*s for the whole host, or 'GET,HEAD http%s://%.*s/**'",
            (int)(path - host), host, is_tls ? "s" : "", (int)(path - host), host);
    text_format(rule->path, sizeof rule->path, "%s", path);
    *path = '\0';
    rule->tcp = true;
    if (!parse_methods(text, rule, error) || !path_check_pattern(rule->path, error) ||
        !split_ports(host, &ports, error) || !parse_host(host, rule, error))
        return false;
    if (rule->kind != RULE_NAME && rule->kind != RULE_WILDCARD)
        return fail(error, "methods and paths can be checked only for a name");
    /* The other scheme would be an easy way round a denial. */
    if (!ports && (rule->deny || !is_tls))
        rule->ports[rule->port_count++] = (struct port_span){80, 80};
    if (!ports && (rule->deny || is_tls))
        rule->ports[rule->port_count++] = (struct port_span){443, 443};
    return (!ports || parse_ports(ports, rule, error)) && parse_range(range, rule, error);
}

static bool parse_parts(char *text, struct rule *rule, struct error *error)
{
    char *url = strstr(text, "://");
    while (url && url > text && !isspace((unsigned char)url[-1]))
        url--;
    if (url && (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0))
        return parse_inspected(text, url, rule, error);
    if (strpbrk(text, " \t"))
        return fail(error, "it has several words; give each host a rule of its own, and write "
                           "methods before a URL, as in 'GET https://example.com/**'");
    return parse_plain(text, rule, error);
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
