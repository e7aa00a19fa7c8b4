/* The secrets that the user declared: their variables, hosts, headers and sources. */
#pragma once

#include "base/json.h"
#include "base/text.h"
#include "policy/policy.h"
#include "wire/inspection_message.h"

struct secret {
    char variable[SECRET_NAME_SIZE];
    struct strings headers; /* that the user has named */
    char placeholder[SECRET_NAME_SIZE];
    const char *prefix; /* the value's public one, which the guest gets in front of that */
    bool is_for_setup, is_for_command; /* at any of its hosts */
    bool is_imposed; /* its header is always set, so the guest has no variable; its value comes
                        later */
    char *command;   /* NULL if the value comes from the environment */
    char *value;     /* from there, until the courier has it */
};

/* Where one of them may go. */
struct secret_host {
    struct secret *secret;
    char name[NAME_SIZE];
    uint16_t port;
    bool is_for_setup; /* and for nothing after it */
};

/* A zeroed one is empty. It may be moved. */
struct secrets {
    struct secret *items[SECRETS_MAX];
    struct secret_host *hosts;
    size_t count, host_count;
    char *values;            /* a mapping of their own */
    struct strings unmasked; /* names of hosts, sorted */
};

/* The arguments of --secret, --setup-secret, --secret-header and --secret-command, in any order. */
MUST_CHECK bool secrets_add(struct secrets *secrets, const char *variable_at_host,
                            struct error *error);
MUST_CHECK bool secrets_add_for_setup(struct secrets *secrets, const char *variable_at_host,
                                      struct error *error);
MUST_CHECK bool secrets_set_header(struct secrets *secrets, const char *assignment,
                                   struct error *error);
MUST_CHECK bool secrets_set_command(struct secrets *secrets, const char *assignment,
                                    struct error *error);
MUST_CHECK bool secrets_add_unmasked(struct secrets *secrets, const char *host,
                                     struct error *error);
/* A header that a client of `serve` has set is masked whatever the operator says. */
bool secret_host_is_masked(const struct secrets *secrets, const struct secret_host *host);
/* For port 443 unless `host` has one. Makes this process undumpable. */
MUST_CHECK bool secrets_add_imposed(struct secrets *secrets, const char *host, const char *header,
                                    struct error *error);
/* VAR=PLACEHOLDER, as a kept sandbox knows it. */
MUST_CHECK bool secrets_set_placeholder(struct secrets *secrets, const char *assignment,
                                        struct error *error);
/* Such assignments, one a line. Recalling passes over the variables that are no secrets now. */
void secrets_format_placeholders(const struct secrets *secrets, struct buffer *out);
void secrets_recall_placeholders(struct secrets *secrets, char *lines);
/* For another sandbox with the same secrets. */
void secrets_renew_placeholders(struct secrets *secrets);

bool secrets_are_for_setup(const struct secrets *secrets);
/* NULL if there is none. */
struct secret *secrets_find(const struct secrets *secrets, const char *variable);
/* For one that only has a header or a command. */
void secrets_forget_if_hostless(struct secrets *secrets, const char *variable);

enum secret_users {
    SECRETS_OF_SETUP,
    SECRETS_OF_COMMAND
};

/* For a sandbox that has only the one or the other. The values of the rest are wiped. */
void secrets_keep_only(struct secrets *secrets, enum secret_users users);

/* For a clone with rules of its own: forgets the hosts that those refuse, and says so. */
void secrets_drop_unreachable(struct secrets *secrets, const struct policy *policy);

/* Call it before any child starts. Makes this process undumpable, and moves the values out of its
 * environment. A later call only checks the hosts against the policies. */
MUST_CHECK bool secrets_take(struct secrets *secrets, const struct policy *policy,
                             const struct policy *setup_policy, struct error *error);
/* Also puts a placeholder wherever another variable has a copy of a value. Call it again once the
 * commands have given their first values, for the sake of the prefixes. */
void secrets_add_placeholders(const struct secrets *secrets, struct strings *env);
/* Those that the setup gets besides. */
void secrets_add_setup_placeholders(const struct secrets *secrets, struct strings *env);
/* The headers in which it is replaced there, as in "Authorization, x-api-key". */
const char *secret_host_headers(const struct secret_host *host, struct buffer *text);
/* Names, hosts and headers. */
json_t *secrets_json(const struct secrets *secrets);
/* No process that is forked from now on has the values, even before it executes anything. */
void secrets_keep_from_forks(const struct secrets *secrets);
void secrets_wipe_values(struct secrets *secrets);
void secrets_free(struct secrets *secrets);

/* Cuts blanks and line ends off both ends, in place. */
char *secret_value_trim(char *value);
/* Whether it can stand in a header. The error goes on from "the value", and never quotes it. */
MUST_CHECK bool secret_value_check(const char *value, struct error *error);
