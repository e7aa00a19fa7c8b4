#include "operations/option_values.h"

#include <unistd.h>

#include "policy/file.h"
#include "supervisor/sandbox.h"
#include "workspace/copies.h"

enum {
    SANDBOX_NAME_MAX = 64
};

bool add_variable(void *env, const char *text, struct error *error)
{
    if (!*text || *text == '=')
        return fail(error, "the variable has no name; write VAR=VALUE, or VAR to pass your own");
    if (strchr(text, '=')) {
        env_set(env, text);
        return true;
    }
    for (char **ours = environ; *ours; ours++)
        if (text_starts_with(*ours, text) && (*ours)[strlen(text)] == '=')
            env_set(env, *ours);
    return true;
}

bool set_user(void *field, const char *value, struct error *error)
{
    return (*value && text_format(field, USER_SIZE, "%s", value)) ||
           fail(error, "give a name or a number, as in 1000:1000");
}

bool add_result(void *wanted, const char *path, struct error *error)
{
    return results_want(CONTAINER_OF(wanted, struct results, wanted), path, error);
}

bool add_copied(void *field, const char *text, struct error *error)
{
    return copies_add_copied(field, text, error);
}

bool add_brought(void *field, const char *text, struct error *error)
{
    return copies_add_brought(field, text, error);
}

/* A mistake shows now, and not on the day when this one is chosen. */
bool add_secret_choice(void *field, const char *text, struct error *error)
{
    struct secrets trial = {0};
    bool is_valid = secrets_add(&trial, text, error);
    secrets_free(&trial);
    return is_valid && add_text(field, text, error);
}

bool add_port(void *ports, const char *text, struct error *error)
{
    return published_ports_add(ports, text, error);
}

bool add_label(void *field, const char *text, struct error *error)
{
    json_t **labels = field;
    size_t length = strcspn(text, "=");
    *labels = *labels ? *labels : json_object();
    return (length > 0 && text[length] &&
            json_object_setn_new(*labels, text, length, json_text(text + length + 1)) == 0) ||
           fail(error, "'%s' is not KEY=VALUE", text);
}

bool set_directory(void *field, const char *value, struct error *error)
{
    return (*value && text_format(field, PATH_MAX, "%s", value)) ||
           fail(error, "give a directory in the sandbox, as in src or /tmp");
}

bool set_accelerator(void *field, const char *value, struct error *error)
{
    for (enum accelerator each = ACCEL_AUTO; each <= ACCEL_TCG; each++) {
        if (strcasecmp(value, accelerator_name(each)) == 0) {
            *(enum accelerator *)field = each;
            return true;
        }
    }
    return fail(error, "'%s' is not auto, kvm or tcg", value);
}

/* 0 would read as not set. 1 is refused later, with the range that is allowed. */
bool set_capacity(void *field, const char *value, struct error *error)
{
    uint64_t *size = field;
    if (!set_size(size, value, error))
        return false;
    *size = MAX(*size, 1);
    return true;
}

bool set_mtu(void *field, const char *value, struct error *error)
{
    return (set_count(field, value, error) && *(uint32_t *)field >= MTU_MIN &&
            *(uint32_t *)field <= MTU_MAX) ||
           fail(error, "'%s' is not a number between %d and %d", value, MTU_MIN, MTU_MAX);
}

bool set_name(void *field, const char *name, struct error *error)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return (!name[length] && length <= SANDBOX_NAME_MAX && !strchr("._-", *name) &&
            set_text(field, name, error)) ||
           fail(error, "use up to %d letters, digits and ._-, beginning with a letter or digit",
                SANDBOX_NAME_MAX);
}

/* A verb, the rule and its origin, each on a line. Only the origin can hold a line break. */
bool add_stored_rule(void *field, const char *value, struct error *error)
{
    AUTO_FREE char *copy = copy_string(value);
    char *origin = copy;
    const char *verb = strsep(&origin, "\n");
    const char *rule = strsep(&origin, "\n");
    if (!origin)
        return fail(error, "it is not a stored rule");
    return policy_add(field, rule, !text_equal(verb, "allow"), origin, error);
}

bool set_placeholder(void *field, const char *value, struct error *error)
{
    return secrets_set_placeholder(field, value, error);
}

/* A proxy that is given anew needs no word about the stored one. */
bool set_proxy_had_password(void *field, const char *value, struct error *error)
{
    (void)value;
    (void)error;
    struct proxy *proxy = field;
    proxy->had_password = !proxy->credentials[0];
    return true;
}

bool add_volume(void *field, const char *value, struct error *error)
{
    return attached_volumes_add(field, value, error);
}
