#include "operations/secret_choices.h"

static void variable_of(const char *choice, char out[SECRET_NAME_SIZE])
{
    text_format(out, SECRET_NAME_SIZE, "%.*s", (int)strcspn(choice, "@"), choice);
}

static bool is_offered(const struct secrets *secrets, const char *variable)
{
    const struct secret *secret = secrets_find(secrets, variable);
    const char *value = getenv(variable);
    return (value && *value) || (secret && secret->command);
}

static bool tell_of_choices(const struct strings *variables, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < variables->count; i++) {
        const char *separator = i == 0 ? "" : i + 1 < variables->count ? ", " : " or ";
        buffer_append(&list, separator, strlen(separator));
        buffer_append(&list, variables->items[i], strlen(variables->items[i]));
    }
    return fail_as(ERROR_INVALID, error,
                   "no key is set; export %s, which stays outside the sandbox. Or pass --keyless "
                   "and log in inside, where the guest can read that login",
                   buffer_text(&list));
}

static void list_variables(const struct strings *choices, struct strings *variables)
{
    for (size_t i = 0; i < choices->count; i++) {
        char variable[SECRET_NAME_SIZE];
        size_t known = 0;
        variable_of(choices->items[i], variable);
        while (known < variables->count && !text_equal(variables->items[known], variable))
            known++;
        if (known == variables->count)
            strings_add(variables, variable);
    }
}

bool secret_choices_settle(struct specification *specification, struct error *error)
{
    const struct strings *choices = &specification->secret_choices;
    struct secrets *secrets = &specification->plan.access.secrets;
    AUTO_STRINGS struct strings variables = {0};
    const char *chosen = NULL;
    list_variables(choices, &variables);
    for (size_t i = 0; i < variables.count; i++) {
        if (!chosen && is_offered(secrets, variables.items[i]))
            chosen = variables.items[i];
        else
            secrets_forget_if_hostless(secrets, variables.items[i]);
    }
    if (!chosen)
        return choices->count == 0 || specification->is_keyless ||
               tell_of_choices(&variables, error);
    for (size_t i = 0; i < choices->count; i++) {
        char variable[SECRET_NAME_SIZE];
        variable_of(choices->items[i], variable);
        if (text_equal(variable, chosen) && !secrets_add(secrets, choices->items[i], error))
            return false;
    }
    return true;
}
