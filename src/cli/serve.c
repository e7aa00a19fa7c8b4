#include "api/server.h"
#include "cli/sandbox_commands.h"

#define AT(member) offsetof(struct server_settings, member)

static const struct option_spec options[] = {
    {"listen", 0, "[ADDR:]PORT", set_text, AT(listen), "where (default: 127.0.0.1:49980)"},
    {"domain", 0, "NAME", set_text, AT(domain),
     "a guest's port is PORT-ID.NAME (default: localhost)"},
    {"tls-cert", 0, "FILE", set_text, AT(certificate), "speak HTTPS; for NAME and *.NAME"},
    {"tls-key", 0, "FILE", set_text, AT(private_key), "its private key"},
    {"no-tls", 0, NULL, set_flag, AT(is_plain_anywhere), "speak plain HTTP even beyond loopback"},
    {"allow-image", 0, "PATTERN", add_text, AT(image_patterns),
     "images that clients may name, as in 'docker.io/*'"},
    {"max-sandboxes", 0, "N", set_count, AT(max_sandboxes), "with the paused ones (default: 100)"},
    {"max-connections", 0, "N", set_count, AT(max_connections), "at once (default: 1024)"},
    {0},
};

/* Mistakes show now, to the operator, and not at a client's first call. */
static bool check(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    bool is_unshared = plan->is_unshared;
    plan->is_unshared = false; /* which only a clone may be */
    bool is_usable = specification_complete(specification, error) &&
                     secrets_take(&plan->access.secrets, &plan->access.policy,
                                  &plan->access.setup_policy, error) &&
                     accelerator_choose(&plan->machine.accelerator, error) &&
                     image_open(plan->image_name, &plan->image, error);
    plan->is_unshared = is_unshared;
    if (is_usable && plan->access.policy.count == 0)
        notify("there is no --allow, so no sandbox can reach anything");
    return is_usable;
}

static int serve(const struct command *command, char **arguments)
{
    struct server_settings settings = {
        .listen = "49980", .domain = "localhost", .max_sandboxes = 100, .max_connections = 1024};
    struct error error;
    bool served = options_parse(command, arguments, &settings, &error) &&
                  operands_expect(command, arguments, 0, &error) &&
                  check(&settings.specification, &error) && api_serve(&settings, &error);
    specification_free(&settings.specification);
    strings_free(&settings.image_patterns);
    return served ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_serve = {
    .name = "serve",
    .operands = "",
    .summary = "Serve sandboxes to programs, over E2B's API",
    .example = "bulkhead serve --image base --allow @pypi",
    .run_options = FOR_SERVE,
    .options = options,
    .main = serve,
};
