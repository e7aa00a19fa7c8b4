/* `policy check`, `policy show` and `policy suggest`. None of them sends anything. */
#include <stdio.h>
#include <strings.h>

#include "cli/policy_commands.h"
#include "events/reader.h"
#include "network/denials.h"
#include "network/routes.h"
#include "operations/access_options.h"
#include "policy/file.h"
#include "policy/host_service.h"
#include "policy/presets.h"
#include "policy/question.h"

enum {
    EXIT_DENIED = 1,
    EXIT_UNUSABLE = 2
};

struct settings {
    struct policy policy;
    const char *resolves_to;
    bool as_json;
};

#define JSON_OPTION                                                                 \
    {                                                                               \
        "json", 0, NULL, set_flag, offsetof(struct settings, as_json), "print JSON" \
    }

static bool is_hosts_own(const struct address *address)
{
    struct error ignored;
    AUTO_CLOSE int routes = routes_open(&ignored);
    return routes >= 0 && routes_is_own(routes, address);
}

static int give_verdict(const struct settings *settings, struct question *question)
{
    struct destination *to = &question->to;
    struct error line;
    to->address_is_hosts_own = to->address && is_hosts_own(to->address);
    struct verdict verdict = question_judge(question, &settings->policy);
    bool allowed = verdict.decision == ALLOWED, inspected = policy_inspects(&settings->policy, to);
    verdict_explain(verdict, to, question->method, question->target, &line);
    if (is_guests_own(to->name, to->address))
        error_set(&line,
                  "%s; but a guest takes that for itself, and this host is " HOST_SERVICE_NAME
                  ":%u",
                  line.text, to->port);
    else
        policy_warn(&settings->policy);
    AUTO_JSON json_t *report = json_pack("{si sb sb so}", "schema", JSON_SCHEMA, "allowed", allowed,
                                         "inspected", inspected, "message", json_text(line.text));
    json_object_update_new(report, verdict_json(verdict, to, question->method, question->target));
    char shown[4 * sizeof line.text];
    text_escape(shown, sizeof shown, line.text, strlen(line.text));
    if (settings->as_json)
        json_print(report);
    else
        printf("%s%s\n", shown,
               allowed && inspected && !question->method
                   ? "; each request is judged too, so ask again with METHOD URL"
                   : "");
    return allowed ? 0 : EXIT_DENIED;
}

static int check(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct question question;
    struct error error;
    bool usable = options_parse(command, operands, &settings, &error) &&
                  operands_expect(command, operands, operands[0] && operands[1] ? 2 : 1, &error) &&
                  policy_add_ceilings(&settings.policy, &error) &&
                  question_parse(&question, operands[0], operands[1], settings.resolves_to, &error);
    int status =
        usable ? give_verdict(&settings, &question) : command_failed(&error, EXIT_UNUSABLE);
    policy_free(&settings.policy);
    return status;
}

static json_t *describe_policy(const struct policy *policy)
{
    json_t *fields =
        json_pack("{so so}", "allow", rules_json(policy, false), "deny", rules_json(policy, true));
    if (policy->path[0])
        json_object_set_new(fields, "path", json_text(policy->path));
    if (policy->ceiling)
        json_object_set_new(fields, "ceiling", describe_policy(policy->ceiling));
    return fields;
}

static bool print_policy(struct settings *settings, const char *preset_name, struct error *error)
{
    const struct preset *preset = preset_name ? preset_find(preset_name, error) : NULL;
    AUTO_BUFFER struct buffer text = {0};
    if (preset_name ? !preset || !policy_add(&settings->policy, preset->name, false, "", error)
                    : !policy_add_ceilings(&settings->policy, error))
        return false;
    policy_format(&settings->policy, &text);
    AUTO_JSON json_t *report = json_pack("{si ss}", "schema", JSON_SCHEMA, "policy_hash",
                                         digest_of(buffer_bytes(&text), text.length).hex);
    json_object_update_new(report, describe_policy(&settings->policy));
    if (settings->as_json)
        json_print(report);
    else
        fputs(preset ? preset->text : buffer_text(&text), stdout);
    return true;
}

static int show(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct error error;
    bool shown = options_parse(command, operands, &settings, &error) &&
                 operands_expect(command, operands, operands[0] != NULL, &error) &&
                 print_policy(&settings, operands[0], &error);
    policy_free(&settings.policy);
    return shown ? 0 : command_failed(&error, EXIT_UNUSABLE);
}

static const char *preset_that_covers(const char *host)
{
    struct error ignored;
    for (const struct preset *preset = presets; preset->name; preset++) {
        AUTO_POLICY struct policy policy = {0};
        if (policy_add(&policy, preset->name, false, "", &ignored) &&
            policy_judge_name(&policy, host).decision == ALLOWED)
            return preset->name;
    }
    return NULL;
}

/* From each rule to what to say about it. A rule is read again, since a guest chose its words. */
static json_t *collect_suggestions(int log)
{
    json_t *suggestions = json_object();
    AUTO_EVENT_READER struct event_reader reader;
    event_reader_open(&reader, log, 0, UINT64_MAX);
    for (json_t *event; (event = event_reader_next(&reader)); json_decref(event)) {
        const char *text = text_at(event, "allow");
        struct rule rule;
        struct error ignored;
        if (!text_equal(text_at(event, "event"), "denied") ||
            !rule_parse(text, false, &rule, &ignored))
            continue;
        json_object_set_new(suggestions, text,
                            json_pack("{ss sb ss?}", "rule", text, "local",
                                      text_equal(text_at(event, "reason"), "local-address") ||
                                          is_host_service(rule.name),
                                      "preset", preset_that_covers(text_at(event, "host"))));
    }
    return suggestions;
}

static void print_suggestions(const char *id, json_t *suggestions)
{
    const char *rule;
    json_t *each;
    if (json_object_size(suggestions) == 0)
        printf("# Sandbox %s was denied nothing that a rule would allow.\n", id);
    else
        printf("# What sandbox %s was denied. Its code chose these: keep only those you expect.\n",
               id);
    json_object_foreach (suggestions, rule, each) {
        char shown[4 * RULE_TEXT_MAX];
        const char *preset = text_at(each, "preset");
        text_escape(shown, sizeof shown, rule, strlen(rule));
        if (json_is_true(json_object_get(each, "local")))
            printf("# allow %s  # a local address, so left out unless you mean it\n", shown);
        else
            printf("allow %s%s%s\n", shown, *preset ? "  # or all of " : "", preset);
    }
}

static int suggest(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct error error;
    AUTO_CLOSE int directory = -1;
    AUTO_JSON json_t *logs = NULL;
    if (!options_parse(command, operands, &settings, &error) ||
        !operands_expect(command, operands, operands[0] != NULL, &error) ||
        (directory = event_logs_open(&error)) < 0)
        return command_failed(&error, EXIT_UNUSABLE);
    logs = event_logs_list(directory, operands[0]);
    const char *id = text_at(json_array_get(logs, json_array_size(logs) - 1), "sandbox");
    AUTO_CLOSE int log = event_logs_open_one(directory, id);
    if (log < 0) {
        say("there are no events of a sandbox%s%s; `bulkhead events --event start` lists them",
            operands[0] ? " " : "", operands[0] ? operands[0] : "");
        return EXIT_UNUSABLE;
    }
    AUTO_JSON json_t *suggestions = collect_suggestions(log);
    AUTO_JSON json_t *report =
        json_pack("{si ss s[]}", "schema", JSON_SCHEMA, "sandbox", id, "suggestions");
    const char *rule;
    json_t *each;
    json_object_foreach (suggestions, rule, each)
        json_array_append(json_object_get(report, "suggestions"), each);
    if (settings.as_json)
        json_print(report);
    else
        print_suggestions(id, suggestions);
    return 0;
}

const struct command command_policy_check = {
    .name = "policy check",
    .operands = "(HOST:PORT | METHOD URL)",
    .summary = "Say whether a policy allows something, and why; exit 0 if so, 1 if not",
    .example = "bulkhead policy check --allow @pypi GET https://pypi.org/simple/",
    .options = (const struct option_spec[]){RULE_OPTIONS(offsetof(struct settings, policy)),
                                            {"resolves-to", 0, "ADDRESS", set_text,
                                             offsetof(struct settings, resolves_to),
                                             "suppose that the name resolves to this"},
                                            JSON_OPTION,
                                            {0}},
    .main = check,
};

const struct command command_policy_show = {
    .name = "policy show",
    .operands = "[@PRESET]",
    .summary = "Print a preset, or the policy that these options give",
    .example = "bulkhead policy show @github",
    .options = (const struct option_spec[]){RULE_OPTIONS(offsetof(struct settings, policy)),
                                            JSON_OPTION,
                                            {0}},
    .main = show,
};

const struct command command_policy_suggest = {
    .name = "policy suggest",
    .operands = "[NAME]",
    .summary = "Print the rules that a run was denied for; by default the last run",
    .example = "bulkhead policy suggest work > work.policy",
    .options = (const struct option_spec[]){JSON_OPTION, {0}},
    .main = suggest,
};
