#include "policy/question.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "policy/host_service.h"

/* A question is spelled like a rule that covers one host and one port. */
static bool parse_host(struct question *question, const char *text, uint16_t usual_port,
                       struct error *error)
{
    struct rule *rule = &question->host;
    const char *colon = strrchr(text, ':');
    bool has_port = colon && !strpbrk(colon, "]/");
    if (!rule_parse(text, false, rule, error) || rule_is_inspected(rule) || strchr(text, '=') ||
        (rule->kind != RULE_NAME && (rule->kind != RULE_ADDRESS || rule->range.bits != 128)) ||
        (has_port ? strpbrk(colon, ",-") != NULL : !usual_port))
        return fail(error,
                    "'%s' is not one host and port; write example.com:443, udp://192.0.2.7:123 or "
                    "GET https://example.com/path",
                    text);
    question->to =
        (struct destination){.name = rule->kind == RULE_NAME ? rule->name : NULL,
                             .address = rule->kind == RULE_NAME ? NULL : &rule->range.base,
                             .protocol = rule->udp ? IPPROTO_UDP : IPPROTO_TCP,
                             .port = has_port ? rule->ports[0].first : usual_port};
    return true;
}

static bool parse_request(struct question *question, const char *method, size_t method_length,
                          const char *url, struct error *error)
{
    char host[RULE_TEXT_MAX];
    bool is_tls = strncasecmp(url, "https://", 8) == 0;
    if (!is_tls && strncasecmp(url, "http://", 7) != 0)
        return fail(error, "'%s' is not a URL that begins with https:// or http://", url);
    for (size_t i = 0; i < method_length; i++) {
        if (i + 1 == sizeof question->method_text ||
            !(isalpha((uint8_t)method[i]) || strchr("-_", method[i])))
            return fail(error, "'%s' is not one method, such as GET", method);
        question->method_text[i] = (char)toupper((uint8_t)method[i]);
    }
    const char *start = strstr(url, "://") + 3, *target = start + strcspn(start, "/?#");
    text_format(host, sizeof host, "%.*s", (int)(target - start), start);
    if (!text_format(question->target_text, sizeof question->target_text, "%s%.*s",
                     *target == '/' ? "" : "/", (int)strcspn(target, "#"), target))
        return fail(error, "the URL is longer than %d bytes", TARGET_MAX);
    question->method = method_length ? question->method_text : "GET";
    question->target = question->target_text;
    return parse_host(question, host, is_tls ? 443 : 80, error);
}

bool question_parse(struct question *question, const char *first, const char *second,
                    const char *resolves_to, struct error *error)
{
    size_t word = strcspn(first, " ");
    *question = (struct question){0};
    if (!second && first[word])
        second = first + word + strspn(first + word, " ");
    bool is_url = strncasecmp(first, "http", 4) == 0 && strstr(first, "://");
    if (!(second   ? parse_request(question, first, word, second, error)
          : is_url ? parse_request(question, "", 0, first, error)
                   : parse_host(question, first, 0, error)))
        return false;
    if (is_host_service(question->to.name)) {
        question->to.address = &host_service_address;
        return !resolves_to || text_equal(resolves_to, "127.0.0.1") ||
               fail(error, HOST_SERVICE_NAME " is always 127.0.0.1; leave out --resolves-to");
    }
    if (!resolves_to)
        return true;
    if (!question->to.name)
        return fail(error, "--resolves-to is for a name, and this is an address already");
    question->to.address = &question->resolved.base;
    return range_parse(resolves_to, &question->resolved, error) &&
           (question->resolved.bits == 128 || fail(error, "--resolves-to takes one address"));
}

struct verdict question_judge(const struct question *question, const struct policy *policy)
{
    struct verdict verdict = policy_judge(policy, &question->to);
    return verdict.decision == ALLOWED && question->method
               ? policy_judge_request(policy, &question->to, question->method, question->target)
               : verdict;
}
