#include "recovery/fleet/request.h"

static const char *const permitted[] = {"image", "allow",       "deny", "env",   "out",
                                        "setup", "setup-allow", "user", "label", "timeout"};

static bool is_permitted(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(permitted); i++)
        if (text_equal(permitted[i], key))
            return true;
    return false;
}

static bool add_option(const char *key, const json_t *value, struct strings *options,
                       struct error *error)
{
    const char *text = json_string_value(value);
    if (!text)
        return fail(error, "the request's \"%s\" must be a string, or a list of strings", key);
    /* Without a value, the node's own variable would be passed. */
    if (text_equal(key, "env") && !strchr(text, '='))
        return fail(error, "the request's \"env\" must be of the form VAR=VALUE");
    strings_add_format(options, "--%s=%s", key, text);
    return true;
}

static bool is_command(const json_t *command)
{
    for (size_t i = 0; i < json_array_size(command); i++)
        if (!json_is_string(json_array_get(command, i)))
            return false;
    return json_array_size(command) > 0;
}

bool request_options(const json_t *request, struct strings *options, struct error *error)
{
    const char *key;
    const json_t *value, *input = value_at(request, "input");
    if (number_at(request, "schema") != JSON_SCHEMA || !is_command(value_at(request, "command")) ||
        (input && !json_is_string(input)))
        return fail(error,
                    "the request is not of the form {\"schema\": %d, \"command\": "
                    "[\"uname\", \"-a\"]}",
                    JSON_SCHEMA);
    json_object_foreach ((json_t *)request, key, value) {
        if (text_equal(key, "schema") || text_equal(key, "command") || text_equal(key, "input"))
            continue;
        if (!is_permitted(key))
            return fail(error, "a request may not set \"%.40s\"; the job's run_options can", key);
        if (!json_is_array(value) && !add_option(key, value, options, error))
            return false;
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!add_option(key, json_array_get(value, i), options, error))
                return false;
    }
    if (input)
        strings_add(options, "--interactive");
    return true;
}
