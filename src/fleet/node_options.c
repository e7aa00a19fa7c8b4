#include "fleet/node_options.h"

static bool pass_over(void *field, const char *value, struct error *error)
{
    (void)field;
    (void)value;
    (void)error;
    return true;
}

bool node_options_apply(const struct strings *typed, enum option_use use,
                        struct specification *specification, struct error *error)
{
    AUTO_FREE struct option_spec *options = run_options_for(FOR_RUN, NULL);
    AUTO_FREE char **words = allocate(typed->count + 2, sizeof *words);
    struct option_reader reader = {.command = "run", .options = options};
    char label[PATH_MAX];
    for (struct option_spec *option = options; option->name; option++)
        if (!run_option_find(option->name, use))
            option->set = pass_over;
    for (size_t i = 0; i < typed->count; i++)
        words[i] = (char *)specification_keep_text(specification, typed->items[i]);
    if (getenv("NOMAD_JOB_ID")) {
        text_format(label, sizeof label, "--label=nomad.job=%s", getenv("NOMAD_JOB_ID"));
        words[typed->count] = (char *)specification_keep_text(specification, label);
    }
    return options_read(&reader, words, specification, error);
}
