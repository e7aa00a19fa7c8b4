/* Destinations and verdicts in words. */
#include "base/text.h"
#include "policy/host_service.h"
#include "policy/path.h"
#include "policy/policy.h"

enum {
    PATH_SHOWN_MAX = 160
};

struct destination_text destination_format(const struct destination *to)
{
    struct destination_text out;
    struct address_text address =
        to->name ? (struct address_text){""} : address_format(to->address);
    const char *host = to->name ? to->name : address.text;
    if (to->port)
        text_format(out.text, sizeof out.text, "%s%s:%u",
                    to->protocol == IPPROTO_UDP ? "udp://" : "", host, to->port);
    else
        text_format(out.text, sizeof out.text, "%s", host);
    return out;
}

/* Without the query, which may hold what a log should not. A path that a rule cannot spell as it
 * is becomes its directory's, with `tail` after it. */
static struct destination_text format_request(const struct destination *to, const char *method,
                                              const char *target, const char *tail)
{
    struct destination_text out;
    char port[8] = "";
    size_t whole = strcspn(target, "?"), length = MIN(strcspn(target, "?*="), PATH_SHOWN_MAX);
    while (length < whole && length > 0 && target[length - 1] != '/')
        length--;
    if ((to->port != 80 && to->port != 443) || is_host_service(to->name))
        text_format(port, sizeof port, ":%u", to->port);
    text_format(out.text, sizeof out.text, "%.64s http%s://%s%s%.*s%s", method,
                to->port == 80 || is_host_service(to->name) ? "" : "s", to->name, port, (int)length,
                target, length < whole ? tail : "");
    return out;
}

struct destination_text policy_suggest_rule(const struct destination *to, const char *method,
                                            const char *target)
{
    struct destination_text out =
        method && to->name ? format_request(to, method, target, "**") : destination_format(to);
    size_t length = strlen(out.text);
    if (is_host_service(to->name))
        text_format(out.text + length, sizeof out.text - length, "%s", to->port ? "" : ":PORT");
    else if (to->name && destination_local_kind(to))
        text_format(out.text + length, sizeof out.text - length, "=%s",
                    address_format(to->address).text);
    return out;
}

bool verdict_can_be_allowed(struct verdict verdict)
{
    return !verdict.ceiling &&
           (verdict.decision == DENIED_BY_DEFAULT || verdict.decision == DENIED_AS_LOCAL);
}

const char *verdict_reason(struct verdict verdict)
{
    static const char *const reasons[] = {[ALLOWED] = "allowed",
                                          [DENIED_BY_DEFAULT] = "no-rule",
                                          [DENIED_BY_RULE] = "deny-rule",
                                          [DENIED_AS_LOCAL] = "local-address",
                                          [DENIED_AS_AMBIGUOUS] = "ambiguous-path"};
    return verdict.ceiling ? "ceiling" : reasons[verdict.decision];
}

static void add_rule(struct error *why, const struct rule *rule)
{
    const char *verb = rule->deny ? "deny" : "allow";
    if (rule->origin[0])
        error_set(why, "%s by '%s %s' (%s)", why->text, verb, rule->text, rule->origin);
    else
        error_set(why, "%s by --%s %s", why->text, verb, rule->text);
}

/* The path is the guest's, and people paste this into a shell. */
static void add_remedy(struct error *why, const char *rule)
{
    const char *quote = strpbrk(rule, "[ ") ? "'" : "";
    if (!strchr(rule, '\''))
        error_set(why, "%s; to permit it: --allow %s%s%s", why->text, quote, rule, quote);
}

void verdict_explain(struct verdict verdict, const struct destination *to, const char *method,
                     const char *target, struct error *why)
{
    struct destination_text what =
        method && to->name ? format_request(to, method, target, "...") : destination_format(to);
    error_set(why, "%s %s", verdict.decision == ALLOWED ? "allowed" : "denied", what.text);
    if (verdict.decision == ALLOWED || verdict.decision == DENIED_BY_RULE)
        add_rule(why, verdict.rule);
    else if (verdict.decision == DENIED_AS_LOCAL)
        error_set(why, "%s: %s is a local address (%s)", why->text,
                  address_format(to->address).text, destination_local_kind(to));
    else if (verdict.decision == DENIED_AS_AMBIGUOUS)
        error_set(why, "%s: its path has %s, so no rule for paths can judge it", why->text,
                  path_ambiguity(target));
    else
        error_set(why, "%s: no rule%s allows it", why->text,
                  verdict.ceiling ? " of the ceiling" : "");
    if (verdict.decision == DENIED_AS_LOCAL && destination_may_be_fake(to))
        error_set(why, "%s; if a VPN gave it, set " FAKE_IP_VARIABLE "=1", why->text);
    if (verdict.ceiling)
        error_set(why, "%s; only the operator can change that, in %s", why->text,
                  verdict.ceiling->path);
    else if (verdict_can_be_allowed(verdict))
        add_remedy(why, policy_suggest_rule(to, method, target).text);
}
