#include "network/inspection/secrets.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/io.h"
#include "network/inspection/secret_headers.h"
#include "wire/guest_message.h"
#include "wire/http_message.h"
#include "wire/public_prefix.h"

#define BLANKS " \t\r\n"
#define VALUE_ROOM (SECRET_VALUE_MAX + 2) /* so that one that is too long stays so */
#define VALUES_SIZE (SECRETS_MAX * VALUE_ROOM)

static void choose_placeholder(struct secret *secret)
{
    uint8_t random[16];
    char hex[2 * sizeof random + 1];
    random_fill(random, sizeof random);
    text_hex(hex, random, sizeof random);
    text_format(secret->placeholder, sizeof secret->placeholder, "bulkhead_placeholder_%s", hex);
}

void secrets_renew_placeholders(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        choose_placeholder(secrets->items[i]);
}

/* Splits "VAR" `separator` "REST", and finds or adds that secret. The error never quotes the
 * argument, which might be a value that was given by mistake. */
static struct secret *secret_named(struct secrets *secrets, const char *argument, char separator,
                                   const char *usage, const char **rest, struct error *error)
{
    size_t length =
        strspn(argument, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789");
    if (length == 0 || length >= SECRET_NAME_SIZE || (argument[0] >= '0' && argument[0] <= '9') ||
        argument[length] != separator || !argument[length + 1]) {
        error_set(error, "write %s, where VAR is the name of a variable and not its value", usage);
        return NULL;
    }
    *rest = argument + length + 1;
    for (size_t i = 0; i < secrets->count; i++)
        if (strncmp(secrets->items[i]->variable, argument, length) == 0 &&
            !secrets->items[i]->variable[length])
            return secrets->items[i];
    if (secrets->count == SECRETS_MAX) {
        error_set(error, "a sandbox can have at most %d secrets", SECRETS_MAX);
        return NULL;
    }
    struct secret *secret = secrets->items[secrets->count++] = allocate(1, sizeof *secret);
    memcpy(secret->variable, argument, length);
    choose_placeholder(secret);
    secret->prefix = "";
    return secret;
}

static bool add_host(struct secrets *secrets, const char *variable_at_host, bool is_for_setup,
                     struct error *error)
{
    const char *where;
    char text[4 * NAME_SIZE];
    uint64_t port = 443;
    struct rule rule;
    struct secret_host host = {
        .secret = secret_named(secrets, variable_at_host, '@', "VAR@HOST[:PORT]", &where, error),
        .is_for_setup = is_for_setup};
    if (!host.secret)
        return false;
    size_t length = strcspn(where, ":");
    const char *digits = where[length] ? where + length + 1 : NULL;
    text_format(text, sizeof text, "%.*s", (int)length, where);
    if (strpbrk(text, "*@=/") || !rule_parse(text, false, &rule, error) || rule.kind != RULE_NAME ||
        (digits && !text_to_number(digits, strlen(digits), UINT16_MAX, &port)) || port == 0)
        return fail(error,
                    "a secret goes to one exact host name, as in %s@api.example.com or "
                    "%s@api.example.com:8443; repeat --secret for more hosts",
                    host.secret->variable, host.secret->variable);
    if (port == 80)
        return fail(error, "a secret travels only over TLS, which port 80 does not have");
    memcpy(host.name, rule.name, sizeof host.name);
    host.port = (uint16_t)port;
    for (const struct secret_host *old = secrets->hosts;
         old && old < secrets->hosts + secrets->host_count; old++)
        if (old->secret == host.secret && old->port == port && text_equal(old->name, host.name) &&
            old->is_for_setup == is_for_setup)
            return true;
    if (secrets->host_count == SECRETS_MAX)
        return fail(error, "--secret can be given at most %d times", SECRETS_MAX);
    secrets->hosts = reallocate(secrets->hosts, secrets->host_count + 1, sizeof host);
    secrets->hosts[secrets->host_count++] = host;
    host.secret->is_for_setup |= is_for_setup;
    host.secret->is_for_command |= !is_for_setup;
    return true;
}

bool secrets_add(struct secrets *secrets, const char *variable_at_host, struct error *error)
{
    return add_host(secrets, variable_at_host, false, error);
}

bool secrets_add_for_setup(struct secrets *secrets, const char *variable_at_host,
                           struct error *error)
{
    return add_host(secrets, variable_at_host, true, error);
}

bool secrets_are_for_setup(const struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->items[i]->is_for_setup)
            return true;
    return false;
}

struct secret *secrets_find(const struct secrets *secrets, const char *variable)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (text_equal(secrets->items[i]->variable, variable))
            return secrets->items[i];
    return NULL;
}

static void secret_free(struct secret *secret)
{
    if (secret->value)
        explicit_bzero(secret->value, VALUE_ROOM);
    strings_free(&secret->headers);
    free(secret->command);
    free(secret);
}

void secrets_forget_if_hostless(struct secrets *secrets, const char *variable)
{
    struct secret *secret = secrets_find(secrets, variable);
    size_t kept = 0;
    if (!secret || secret->is_for_setup || secret->is_for_command)
        return;
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->items[i] != secret)
            secrets->items[kept++] = secrets->items[i];
    secrets->count = kept;
    secret_free(secret);
}

void secrets_keep_only(struct secrets *secrets, enum secret_users users)
{
    size_t kept = 0;
    for (size_t i = 0; i < secrets->host_count; i++)
        if (secrets->hosts[i].is_for_setup == (users == SECRETS_OF_SETUP))
            secrets->hosts[kept++] = secrets->hosts[i];
    secrets->host_count = kept;
    for (size_t i = secrets->count; i-- > 0;) {
        struct secret *secret = secrets->items[i];
        secret->is_for_setup &= users == SECRETS_OF_SETUP;
        secret->is_for_command &= users == SECRETS_OF_COMMAND;
        secrets_forget_if_hostless(secrets, secret->variable);
    }
}

void secrets_drop_unreachable(struct secrets *secrets, const struct policy *policy)
{
    size_t kept = 0;
    for (size_t i = 0; i < secrets->count; i++)
        secrets->items[i]->is_for_command = false;
    for (size_t i = 0; i < secrets->host_count; i++) {
        const struct secret_host host = secrets->hosts[i];
        const struct destination to = {
            .name = host.name, .protocol = IPPROTO_TCP, .port = host.port};
        if (policy_judge(policy, &to).decision == ALLOWED) {
            host.secret->is_for_command = true;
            secrets->hosts[kept++] = host;
        } else {
            notify("no rule allows %s, so %s is not sent there", host.name, host.secret->variable);
        }
    }
    secrets->host_count = kept;
    for (size_t i = secrets->count; i-- > 0;)
        secrets_forget_if_hostless(secrets, secrets->items[i]->variable);
}

bool secrets_set_header(struct secrets *secrets, const char *assignment, struct error *error)
{
    const char *header;
    struct secret *secret = secret_named(secrets, assignment, '=', "VAR=NAME", &header, error);
    if (!secret)
        return false;
    for (size_t i = 0; i < secret->headers.count; i++)
        if (strcasecmp(secret->headers.items[i], header) == 0)
            return true;
    if (secret->headers.count == SECRET_HEADERS_MAX)
        return fail(error, "%s can go in at most %d headers", secret->variable, SECRET_HEADERS_MAX);
    if (!http_is_token(header) || strlen(header) >= SECRET_NAME_SIZE)
        return fail(error, "give only the name of a header, as in %s=X-Api-Key", secret->variable);
    if (http_field_is_reserved(header))
        return fail(error, "%s steers the connection, and cannot carry a secret", header);
    strings_add(&secret->headers, header);
    return true;
}

bool secrets_add_imposed(struct secrets *secrets, const char *host, const char *header,
                         struct error *error)
{
    char variable[32], at_host[2 * NAME_SIZE], assignment[2 * SECRET_NAME_SIZE];
    text_format(variable, sizeof variable, "BULKHEAD_HEADER_RULE_%zu", secrets->count);
    text_format(at_host, sizeof at_host, "%s@%s%s", variable, host,
                strchr(host, ':') ? "" : ":443");
    text_format(assignment, sizeof assignment, "%s=%s", variable, header);
    if (!secrets_add(secrets, at_host, error) || !secrets_set_header(secrets, assignment, error))
        return false;
    struct secret *secret = secrets_find(secrets, variable);
    secret->is_imposed = true;
    secret->is_for_command = false;
    secret->placeholder[0] = '\0';
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 || fail_errno(error, "cannot hide the secrets");
}

bool secrets_add_unmasked(struct secrets *secrets, const char *host, struct error *error)
{
    char name[NAME_SIZE];
    if (!name_canonical(host, name))
        return fail(error, "'%s' is not one exact host name, without a port", host);
    strings_add(&secrets->unmasked, name);
    strings_sort(&secrets->unmasked);
    return true;
}

bool secret_host_is_masked(const struct secrets *secrets, const struct secret_host *host)
{
    return host->secret->is_imposed || !strings_sorted_contain(&secrets->unmasked, host->name);
}

bool secrets_set_command(struct secrets *secrets, const char *assignment, struct error *error)
{
    const char *command;
    struct secret *secret =
        secret_named(secrets, assignment, '=', "VAR='COMMAND'", &command, error);
    if (!secret)
        return false;
    if (secret->command)
        return fail(error, "%s already has a command", secret->variable);
    secret->command = copy_string(command);
    return true;
}

bool secrets_set_placeholder(struct secrets *secrets, const char *assignment, struct error *error)
{
    const char *placeholder;
    struct secret *secret = secret_named(secrets, assignment, '=', "VAR=TEXT", &placeholder, error);
    if (!secret)
        return false;
    return text_format(secret->placeholder, sizeof secret->placeholder, "%s", placeholder) ||
           fail(error, "the placeholder of %s is too long", secret->variable);
}

void secrets_format_placeholders(const struct secrets *secrets, struct buffer *out)
{
    for (size_t i = 0; i < secrets->count; i++) {
        char line[2 * SECRET_NAME_SIZE + 2];
        text_format(line, sizeof line, "%s=%s\n", secrets->items[i]->variable,
                    secrets->items[i]->placeholder);
        buffer_append(out, line, strlen(line));
    }
}

void secrets_recall_placeholders(struct secrets *secrets, char *lines)
{
    for (char *line; (line = strsep(&lines, "\n"));) {
        struct secret *secret = secrets_find(secrets, strsep(&line, "="));
        if (secret && line)
            text_format(secret->placeholder, sizeof secret->placeholder, "%s", line);
    }
}

char *secret_value_trim(char *value)
{
    value += strspn(value, BLANKS);
    for (size_t length = strlen(value); length > 0 && strchr(BLANKS, value[length - 1]);)
        value[--length] = '\0';
    return value;
}

bool secret_value_check(const char *value, struct error *error)
{
    if (strlen(value) < SECRET_VALUE_MIN)
        return fail(error, "is %s", *value ? "too short to be told from other text" : "empty");
    if (strlen(value) > SECRET_VALUE_MAX)
        return fail(error, "is over %zu KiB, which is too long for a header",
                    SECRET_VALUE_MAX / KIB);
    return (http_is_value(value) && !strchr(value, '\t')) ||
           fail(error, "has a line break or another control character, which a header cannot hold");
}

/* /proc/PID/environ shows the memory that the variables came in, whatever unsetenv() does. */
static bool take_value(struct secret *secret, char *room, struct error *error)
{
    char *original = getenv(secret->variable);
    size_t length = original ? strlen(original) : 0;
    if (original && !secret->command)
        secret->value = strncpy(room, secret_value_trim(original), VALUE_ROOM - 1);
    if (original)
        explicit_bzero(original, length);
    unsetenv(secret->variable);
    if (secret->command)
        return true;
    if (!secret->value)
        return fail(error, "%s is not set; export it, or give --secret-command %s='COMMAND'",
                    secret->variable, secret->variable);
    secret->prefix = public_prefix_of(secret->value);
    return secret_value_check(secret->value, error) ||
           fail(error, "the value of %s %s", secret->variable, error->text);
}

/* The same token often goes by two names. A short one may be any word, and is left alone. */
static char *find_copy(const struct secret *secret, const char *assignment)
{
    enum {
        DISTINCTIVE_LENGTH = 12
    };
    const char *equals = strchr(assignment, '=');
    if (!equals || !secret->value)
        return NULL;
    bool counts =
        strlen(secret->value) >= DISTINCTIVE_LENGTH || text_equal(equals + 1, secret->value);
    return counts ? strstr(equals + 1, secret->value) : NULL;
}

static bool check_hosts(const struct secrets *secrets, const struct secret *secret,
                        const struct policy *policy, const struct policy *setup_policy,
                        struct error *error)
{
    AUTO_POLICY struct policy in_setup = {0};
    if (secret->is_for_setup) {
        policy_extend(&in_setup, policy);
        policy_extend(&in_setup, setup_policy);
    }
    for (size_t i = 0; i < secrets->host_count; i++) {
        const struct secret_host *host = &secrets->hosts[i];
        const struct destination to = {
            .name = host->name, .protocol = IPPROTO_TCP, .port = host->port};
        struct verdict verdict = policy_judge(host->is_for_setup ? &in_setup : policy, &to);
        if (host->secret != secret || verdict.decision == ALLOWED)
            continue;
        if (host->is_for_setup && verdict_can_be_allowed(verdict))
            return fail(error,
                        "--setup-secret %s grants no access by itself; add --setup-allow %s:%u",
                        secret->variable, host->name, host->port);
        verdict_explain(verdict, &to, NULL, NULL, error);
        return fail(error, "%s %s grants no access by itself: %s",
                    host->is_for_setup ? "--setup-secret" : "--secret", secret->variable,
                    error->text);
    }
    return secret->is_for_setup || secret->is_for_command ||
           fail(error, "%s has no host; add --secret %s@HOST", secret->variable, secret->variable);
}

bool secrets_take(struct secrets *secrets, const struct policy *policy,
                  const struct policy *setup_policy, struct error *error)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (!check_hosts(secrets, secrets->items[i], policy, setup_policy, error))
            return false;
    if (secrets->count == 0 || secrets->values)
        return true;
    void *values =
        mmap(NULL, VALUES_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (values == MAP_FAILED || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot hide the secrets");
    secrets->values = values;
    for (size_t i = 0; i < secrets->count; i++)
        if (!take_value(secrets->items[i], secrets->values + i * VALUE_ROOM, error))
            return false;
    for (size_t i = 0; i < secrets->count; i++)
        for (char **entry = environ; *entry; entry++)
            for (char *copy = find_copy(secrets->items[i], *entry); copy;
                 copy = strstr(copy + 1, secrets->items[i]->value))
                memset(copy, '*', strlen(secrets->items[i]->value));
    return true;
}

static void replace_copies(const struct secret *secret, char **assignment)
{
    char placeholder[2 * SECRET_NAME_SIZE];
    size_t from = 0;
    text_format(placeholder, sizeof placeholder, "%s%s", secret->prefix, secret->placeholder);
    for (char *copy = find_copy(secret, *assignment); copy;
         copy = strstr(*assignment + from, secret->value)) {
        size_t before = (size_t)(copy - *assignment);
        const char *after = copy + strlen(secret->value);
        from = before + strlen(placeholder);
        char *replaced = allocate(from + strlen(after) + 1, 1);
        stpcpy(stpcpy(mempcpy(replaced, *assignment, before), placeholder), after);
        explicit_bzero(*assignment, strlen(*assignment));
        free(*assignment);
        *assignment = replaced;
    }
}

static void add_placeholder(const struct secret *secret, struct strings *env)
{
    char assignment[3 * SECRET_NAME_SIZE];
    text_format(assignment, sizeof assignment, "%s=%s%s", secret->variable, secret->prefix,
                secret->placeholder);
    env_set(env, assignment);
}

void secrets_add_placeholders(const struct secrets *secrets, struct strings *env)
{
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = secrets->items[i];
        for (size_t j = 0; j < env->count; j++)
            replace_copies(secret, &env->items[j]);
        if (secret->is_for_command)
            add_placeholder(secret, env);
    }
}

void secrets_add_setup_placeholders(const struct secrets *secrets, struct strings *env)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->items[i]->is_for_setup)
            add_placeholder(secrets->items[i], env);
}

const char *secret_host_headers(const struct secret_host *host, struct buffer *text)
{
    AUTO_STRINGS struct strings headers = {0};
    secret_headers_for(&host->secret->headers, host->name, &headers);
    for (size_t i = 0; i < headers.count; i++) {
        buffer_append(text, ", ", i ? 2 : 0);
        buffer_append(text, headers.items[i], strlen(headers.items[i]));
    }
    return buffer_text(text);
}

json_t *secrets_json(const struct secrets *secrets)
{
    json_t *list = json_array();
    for (size_t i = 0; i < secrets->host_count; i++) {
        const struct secret_host *host = &secrets->hosts[i];
        AUTO_BUFFER struct buffer headers = {0};
        json_t *entry =
            json_pack("{ss ss si ss ss}", "name", host->secret->variable, "host", host->name,
                      "port", host->port, "header", secret_host_headers(host, &headers), "source",
                      host->secret->is_imposed ? "client"
                      : host->secret->command  ? "command"
                                               : "environment");
        if (!secret_host_is_masked(secrets, host))
            json_object_set_new(entry, "masked", json_false());
        if (host->is_for_setup)
            json_object_set_new(entry, "setup", json_true());
        json_array_append_new(list, entry);
    }
    return list;
}

void secrets_keep_from_forks(const struct secrets *secrets)
{
    INVARIANT(!secrets->values || madvise(secrets->values, VALUES_SIZE, MADV_WIPEONFORK) == 0);
}

void secrets_wipe_values(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        if (secrets->items[i]->value)
            explicit_bzero(secrets->items[i]->value, VALUE_ROOM);
        secrets->items[i]->value = NULL;
    }
    if (secrets->values)
        munmap(secrets->values, VALUES_SIZE);
    secrets->values = NULL;
}

void secrets_free(struct secrets *secrets)
{
    secrets_wipe_values(secrets);
    for (size_t i = 0; i < secrets->count; i++)
        secret_free(secrets->items[i]);
    free(secrets->hosts);
    strings_free(&secrets->unmasked);
    *secrets = (struct secrets){0};
}
