#include "api/server.h"
#include "cli/fleet_helper.h"
#include "cli/sandbox_commands.h"
#include "fleet/request.h"

struct settings {
    struct server_settings server;
    bool is_front;
    const char *job;
};

#define AT(member) offsetof(struct settings, server.member)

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
    {"fleet", 0, NULL, set_flag, offsetof(struct settings, is_front),
     "place each sandbox on a Nomad node"},
    {"job", 0, "NAME", set_text, offsetof(struct settings, job),
     "with this job (default: bulkhead-sandbox)"},
    {0},
};

/* Returns only on failure. */
static bool become_front(const struct settings *settings, struct error *error)
{
    const struct server_settings *server = &settings->server;
    const struct specification *specification = &server->specification;
    const char *given = run_option_first_given(specification, FOR_SERVE, FOR_FLEET);
    if (given)
        return fail(error,
                    "--%s: on a fleet that belongs to the registered job, as a variable of "
                    "sandbox.nomad.hcl or in its run_options",
                    given);
    AUTO_JSON json_t *all =
        json_pack("{s{s{} sI sb} sb sI}", "claim", "request", "max_sandboxes",
                  (json_int_t)server->max_sandboxes, "is_unshared", specification->plan.is_unshared,
                  "is_plain_anywhere", server->is_plain_anywhere, "max_connections",
                  (json_int_t)server->max_connections);
    return request_write(value_at(all, "claim.request"), specification, error) &&
           put_words(value_at(all, "claim"), "image_patterns", server->image_patterns.items,
                     error) &&
           put_word(all, "job", settings->job ? settings->job : DEFAULT_FLEET_JOB, error) &&
           put_word(all, "listen", server->listen, error) &&
           put_word(all, "domain", server->domain, error) &&
           put_word(all, "certificate", server->certificate, error) &&
           put_word(all, "private_key", server->private_key, error) &&
           become_fleet_helper("front", all, error);
}

static bool serve_as_set(struct settings *settings, struct error *error)
{
    struct sandbox_plan *plan = &settings->server.specification.plan;
    if (settings->job && !settings->is_front)
        return fail(error, "--job needs --fleet");
    if (!settings->is_front && (!api_check_specification(&settings->server.specification, error) ||
                                !image_open(plan->image_name, &plan->image, error)))
        return false;
    if (plan->access.policy.count == 0)
        notify("there is no --allow, so no sandbox can reach anything");
    return settings->is_front ? become_front(settings, error) : api_serve(&settings->server, error);
}

static int serve(const struct command *command, char **arguments)
{
    struct settings settings = {.server = {.listen = "49980",
                                           .domain = "localhost",
                                           .max_sandboxes = 100,
                                           .max_connections = 1024}};
    struct error error;
    bool served = options_parse(command, arguments, &settings, &error) &&
                  operands_expect(command, arguments, 0, &error) && serve_as_set(&settings, &error);
    specification_free(&settings.server.specification);
    strings_free(&settings.server.image_patterns);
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
