#include "fleet/request.h"

#include "operations/run_options.h"

/* JSON cannot carry other bytes, and a command must not run with changed arguments. */
static bool put_values(json_t *request, const char *key, const struct strings *values, bool is_list,
                       struct error *error)
{
    for (size_t i = 0; i < values->count; i++) {
        json_t *value = json_string(values->items[i]);
        if (!value)
            return fail(error, "'%.60s' is not UTF-8, and Nomad carries only text",
                        values->items[i]);
        if (is_list)
            json_array_append_new(list_at(request, key), value);
        else
            json_object_set_new(request, key, value);
    }
    return true;
}

bool request_write(json_t *request, const struct specification *specification, struct error *error)
{
    json_object_set_new(request, "schema", json_integer(JSON_SCHEMA));
    for (const struct run_option *option = run_options; option->spec.name; option++) {
        AUTO_STRINGS struct strings values = {0};
        if (option->uses & FOR_REQUEST)
            run_option_write(option, specification, &values);
        if (!put_values(request, option->spec.name, &values, option->uses & REPEATS, error))
            return false;
    }
    return put_values(request, "command", &specification->plan.session.job.argv, true, error);
}

static bool apply_value(const struct option_spec *option, const json_t *value,
                        struct specification *specification, struct error *error)
{
    const char *text = json_string_value(value);
    if (!text)
        return fail(error, "the request's \"%s\" must be a string, or a list of strings",
                    option->name);
    /* Without a value, the node's own variable would be passed. */
    if (text_equal(option->name, "env") && !strchr(text, '='))
        return fail(error, "the request's \"env\" must be of the form VAR=VALUE");
    return option_apply(option, specification, text, error);
}

static bool is_command(const json_t *command)
{
    for (size_t i = 0; i < json_array_size(command); i++)
        if (!json_is_string(json_array_get(command, i)))
            return false;
    return json_array_size(command) > 0;
}

bool request_read_options(const json_t *request, struct specification *specification,
                          struct error *error)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)request, key, value) {
        if (text_equal(key, "schema") || text_equal(key, "command") || text_equal(key, "input"))
            continue;
        const struct run_option *option = run_option_find(key, FOR_REQUEST);
        if (!option)
            return fail(error, "a request may not set \"%.40s\"; the job's run_options can", key);
        if (!json_is_array(value) && !apply_value(&option->spec, value, specification, error))
            return false;
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!apply_value(&option->spec, json_array_get(value, i), specification, error))
                return false;
    }
    struct job *job = &specification->plan.session.job;
    for (size_t i = 0; i < json_array_size(value_at(request, "command")); i++)
        strings_add(&job->argv, text_in(value_at(request, "command"), i));
    return true;
}

bool request_read(const json_t *request, struct specification *specification, struct error *error)
{
    const json_t *input = value_at(request, "input");
    if (number_at(request, "schema") != JSON_SCHEMA || !is_command(value_at(request, "command")) ||
        (input && !json_is_string(input)))
        return fail(error,
                    "the request is not of the form {\"schema\": %d, \"command\": "
                    "[\"uname\", \"-a\"]}",
                    JSON_SCHEMA);
    specification->plan.session.job.has_stdin = input != NULL;
    return request_read_options(request, specification, error);
}
