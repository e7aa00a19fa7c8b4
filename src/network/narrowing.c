#include "network/narrowing.h"

#include <errno.h>
#include <fcntl.h>

#include "store/record.h"

#define ORIGIN "the API's client"

bool narrowing_load(int directory, json_t **json, struct error *error)
{
    AUTO_CLOSE int fd = openat(directory, NARROWING_FILE, O_RDONLY | O_CLOEXEC);
    bool is_missing = fd < 0 && errno == ENOENT;
    *json = fd >= 0 ? json_loadfd(fd, 0, NULL) : NULL;
    return is_missing || number_at(*json, "schema") == JSON_SCHEMA ||
           fail_as(ERROR_DAMAGED, error,
                   "its " NARROWING_FILE " is damaged, or from a newer Bulkhead; without that file "
                   "it would have all of its operator's rules");
}

bool narrowing_store(const char *directory_path, const json_t *json, struct error *error)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(json, true, &text);
    return path_join(path, directory_path, NARROWING_FILE, error) &&
           replace_file_durably(path, buffer_bytes(&text), text.length, 0600, error);
}

static bool add_rules(const json_t *texts, bool deny, struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        struct rule rule;
        if (!rule_parse(text_in(texts, i), deny, &rule, error))
            return false;
        text_format(rule.origin, sizeof rule.origin, ORIGIN);
        if (!policy_add_rule(policy, &rule, error))
            return false;
    }
    return true;
}

bool narrowing_parse(const json_t *json, struct narrowing *out, struct error *error)
{
    struct narrowing new = {.has_list = json_is_array(value_at(json, "allow"))};
    bool is_valid = add_rules(value_at(json, "deny"), true, &new.denials, error) &&
                    add_rules(value_at(json, "allow"), false, &new.list, error);
    narrowing_free(is_valid ? out : &new);
    if (is_valid)
        *out = new;
    return is_valid;
}

bool narrowing_declare_headers(const json_t *json, struct secrets *secrets, struct error *error)
{
    size_t index;
    const json_t *header;
    json_array_foreach (value_at(json, "headers"), index, header)
        if (!secrets_add_imposed(secrets, text_at(header, "host"), text_at(header, "name"), error))
            return false;
    return true;
}

void narrowing_apply(const struct narrowing *narrowing, struct policy *policy)
{
    policy_extend(policy, &narrowing->denials);
    if (narrowing->has_list)
        policy_extend(policy_add_ceiling(policy, "the `network` that " ORIGIN " sets"),
                      &narrowing->list);
}

void narrowing_free(struct narrowing *narrowing)
{
    policy_free(&narrowing->denials);
    policy_free(&narrowing->list);
}
