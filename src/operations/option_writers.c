/* The other direction of option_values.c. */
#include "operations/option_values.h"
#include "supervisor/sandbox.h"

void write_flag(const void *field, struct strings *values)
{
    if (*(const bool *)field)
        strings_add(values, "");
}

void write_text(const void *field, struct strings *values)
{
    const char *text = *(const char *const *)field;
    if (text)
        strings_add(values, text);
}

void write_characters(const void *field, struct strings *values)
{
    if (*(const char *)field)
        strings_add(values, field);
}

void write_strings(const void *field, struct strings *values)
{
    const struct strings *list = field;
    for (size_t i = 0; i < list->count; i++)
        strings_add(values, list->items[i]);
}

void write_host_path(const void *field, struct strings *values)
{
    char absolute[PATH_MAX];
    const char *path = *(const char *const *)field;
    if (path)
        strings_add(values, realpath(path, absolute) ? absolute : path);
}

void write_count(const void *field, struct strings *values)
{
    if (*(const uint32_t *)field)
        strings_add_format(values, "%u", *(const uint32_t *)field);
}

void write_size(const void *field, struct strings *values)
{
    if (*(const uint64_t *)field)
        strings_add_format(values, "%ju", (uintmax_t) * (const uint64_t *)field);
}

void write_duration(const void *field, struct strings *values)
{
    uintmax_t milliseconds = *(const uint64_t *)field;
    if (milliseconds)
        strings_add_format(values, "%jums", milliseconds);
}

void write_accelerator(const void *field, struct strings *values)
{
    enum accelerator accelerator = *(const enum accelerator *)field;
    if (accelerator != ACCEL_UNSET)
        strings_add(values, accelerator_name(accelerator));
}

void write_ports(const void *field, struct strings *values)
{
    AUTO_JSON json_t *ports = published_ports_json(field);
    for (size_t i = 0; i < json_array_size(ports); i++)
        strings_add(values, text_in(ports, i));
}

void write_labels(const void *field, struct strings *values)
{
    const char *key;
    const json_t *value;
    json_object_foreach (*(json_t *const *)field, key, value)
        strings_add_format(values, "%s=%s", key, text_of(value));
}

static void write_rules(const struct policy *policy, bool deny, struct strings *values)
{
    for (size_t i = 0; i < policy->count; i++)
        if (policy->rules[i]->deny == deny)
            strings_add(values, policy->rules[i]->text);
}

void write_allows(const void *field, struct strings *values)
{
    write_rules(field, false, values);
}

void write_denials(const void *field, struct strings *values)
{
    write_rules(field, true, values);
}

void write_stored_rules(const void *field, struct strings *values)
{
    const struct policy *policy = field;
    for (size_t i = 0; i < policy->count; i++) {
        const struct rule *rule = policy->rules[i];
        strings_add_format(values, "%s\n%s\n%s", rule->deny ? "deny" : "allow", rule->text,
                           rule->origin);
    }
}

void write_secret_hosts(const void *field, struct strings *values)
{
    const struct secrets *secrets = field;
    for (size_t i = 0; i < secrets->host_count; i++) {
        const struct secret_host *host = &secrets->hosts[i];
        if (!host->is_for_setup)
            strings_add_format(values, "%s@%s:%u", host->secret->variable, host->name, host->port);
    }
}

void write_secret_headers(const void *field, struct strings *values)
{
    const struct secrets *secrets = field;
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = secrets->items[i];
        for (size_t j = 0; secret->is_for_command && j < secret->headers.count; j++)
            strings_add_format(values, "%s=%s", secret->variable, secret->headers.items[j]);
    }
}

void write_unmasked(const void *field, struct strings *values)
{
    write_strings(&((const struct secrets *)field)->unmasked, values);
}

void write_name_range(const void *field, struct strings *values)
{
    const struct range *range = field;
    if (range->bits > 0)
        strings_add_format(values, "%s/%u", address_format(&range->base).text, range->bits - 96);
}

void write_placeholders(const void *field, struct strings *values)
{
    const struct secrets *secrets = field;
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->items[i]->is_for_command)
            strings_add_format(values, "%s=%s", secrets->items[i]->variable,
                               secrets->items[i]->placeholder);
}

/* One from the environment is the host's setting, not the sandbox's. */
void write_proxy(const void *field, struct strings *values)
{
    const struct proxy *proxy = field;
    if (proxy->host[0] && !proxy->is_from_environment)
        strings_add_format(values, strchr(proxy->host, ':') ? "[%s]:%u" : "%s:%u", proxy->host,
                           proxy->port);
}

void write_proxy_had_password(const void *field, struct strings *values)
{
    const struct proxy *proxy = field;
    if ((proxy->credentials[0] || proxy->had_password) && !proxy->is_from_environment)
        strings_add(values, "");
}

void write_volumes(const void *field, struct strings *values)
{
    const struct attached_volumes *volumes = field;
    for (size_t i = 0; i < volumes->count; i++)
        strings_add_format(values, "%s:%s%s", volumes->items[i].name, volumes->items[i].path,
                           volumes->items[i].is_read_only ? ":ro" : "");
}
