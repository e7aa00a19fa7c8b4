#include "supervisor/sandbox.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/units.h"
#include "image/store.h"
#include "supervisor/counter_report.h"
#include "supervisor/network.h"
#include "supervisor/output_log.h"
#include "supervisor/registry.h"
#include "supervisor/scratch.h"
#include "supervisor/start_event.h"

#define DEFAULT_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    BOOT_PATIENCE_MS = 180 * 1000,
    HALT_PATIENCE_MS = 10 * 1000,
    EXIT_PATIENCE_MS = 500
};

struct sandbox {
    struct sandbox_plan *plan;
    struct session session;
    struct image image;
    struct event_log log;
    struct sandbox_entry entry;
    struct entrances entrances;
    struct network network;
    struct vmm vmm;
    struct helper saver; /* of the setup's result */
    int root_fd;         /* our end of its pipe, until the guest is there */
    struct timer patience;
    bool under_setup_policy;
};

void sandbox_plan_free(struct sandbox_plan *plan)
{
    session_plan_free(&plan->session);
    policy_free(&plan->policy);
    policy_free(&plan->setup_policy);
    json_decref(plan->labels);
}

static void patience_ended(struct timer *timer)
{
    struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, patience);
    struct error error;
    char line[300];
    error_set(&error, "the guest did not boot within %d s; its console's last line: %s",
              BOOT_PATIENCE_MS / 1000,
              tail_line(&sandbox->vmm.console.tail, "", line, sizeof line));
    session_fail(&sandbox->session, &error);
}

static const char *accelerator_name(const struct machine *machine)
{
    return machine->accelerator == ACCEL_KVM ? "kvm" : "tcg";
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_text(text) : json_null();
}

/* Not the arguments or the environment, which may hold what a log should not. */
static json_t *describe(const struct sandbox *sandbox)
{
    const struct sandbox_plan *plan = sandbox->plan;
    const struct job *job = &plan->session.job;
    return json_pack(
        "{so so so so so so ss so so}", "name", text_or_null(plan->name), "labels",
        plan->labels ? json_incref(plan->labels) : json_object(), "program",
        text_or_null(job->argv.count ? job->argv.items[0] : NULL), "image",
        json_text(plan->image_name), "image_digest", text_or_null(sandbox->image.digest), "kernel",
        json_text(plan->machine.kernel.version), "accel", accelerator_name(&plan->machine),
        "workspace", text_or_null(job->has_files ? plan->session.workspace.path : NULL), "ports",
        published_ports_json(&plan->ports));
}

static bool enrol(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_plan *plan = sandbox->plan;
    struct workspace *workspace = &plan->session.workspace;
    char kernel[PATH_MAX];
    bool is_kept = plan->name || plan->detach_fd;
    json_t *first_event = describe(sandbox), *setup_rules = json_array();
    for (size_t i = 0; i < plan->setup_policy.count; i++)
        json_array_append_new(setup_rules, json_text(plan->setup_policy.rules[i].text));
    json_object_set_new(first_event, "setup_allow", setup_rules);
    if (!start_event_write(&sandbox->log, &plan->policy, first_event, error))
        return false;
    json_t *record = describe(sandbox);
    json_object_update_new(
        record, json_pack("{ss ss sb sI so}", "id", sandbox->log.id, "created", format_now().text,
                          "kept", is_kept, "disk", (json_int_t)plan->machine.disk, "kernel_path",
                          text_or_null(plan->kernel_choice ? realpath(plan->kernel_choice, kernel)
                                                           : NULL)));
    return registry_create(&sandbox->entry, record, error) &&
           entrances_open(&sandbox->entrances, &sandbox->session.guest, &sandbox->log,
                          registry_listen(&sandbox->entry), &plan->ports, error) &&
           (!is_kept || output_log_start(sandbox->entry.directory, error)) &&
           (!plan->name ||
            path_join(workspace->manifest_path, sandbox->entry.path, "manifest", error));
}

static int open_disk(struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_plan *plan = sandbox->plan;
    char kept[PATH_MAX];
    if (plan->reopen_disk)
        return fcntl(plan->reopen_disk, F_DUPFD_CLOEXEC, 0);
    if (!path_join(kept, sandbox->entry.path, "disk", error))
        return -1;
    return scratch_create(plan->machine.disk, plan->name ? kept : NULL, error);
}

/* Returns our end of the channel, or -1. */
static int start_machine(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_plan *plan = sandbox->plan;
    struct loop *loop = &sandbox->session.loop;
    const struct gate_config config = {.link = LINK_VHOST_USER, .mtu = plan->machine.mtu};
    AUTO_CLOSE int disk = open_disk(sandbox, error);
    AUTO_CLOSE int channel = -1, vmms_channel = -1, link = -1, vmms_link = -1;
    if (disk < 0)
        return -1;
    if (!make_socket_pair(SOCK_STREAM, &channel, &vmms_channel) ||
        !make_socket_pair(SOCK_STREAM, &link, &vmms_link)) {
        error_set_errno(error, "cannot make a socket pair");
        return -1;
    }
    sandbox->under_setup_policy = plan->session.job.setup.count > 0;
    policy_extend(&plan->setup_policy, &plan->policy);
    if (!vmm_start(&sandbox->vmm, loop, &plan->machine,
                   (struct vmm_fds){sandbox->image.fd, disk, vmms_channel, vmms_link}, error) ||
        !network_start(&sandbox->network, loop, config, -1,
                       sandbox->under_setup_policy ? &plan->setup_policy : &plan->policy,
                       &sandbox->log, error))
        return -1;
    network_attach(&sandbox->network, take_fd(&link));
    return take_fd(&channel);
}

static int save_image(const void *context)
{
    const struct sandbox *sandbox = context;
    struct error error;
    if (image_import_root(STDIN_FILENO, sandbox->plan->saved_image, &sandbox->image, &error))
        return 0;
    say("%s", error.text);
    return 1;
}

static bool start_saver(struct sandbox *sandbox, struct error *error)
{
    AUTO_CLOSE int in = -1, errors = helper_prepare(&sandbox->saver, &sandbox->session.loop, error);
    if (errors < 0 || !make_pipe(&in, &sandbox->root_fd))
        return fail_errno(error, "cannot make a pipe");
    const struct spawn spawn = {.argv = (const char *[]){"the import", NULL},
                                .fds = (int[]){in, -1, errors},
                                .fd_count = 3,
                                .run = save_image,
                                .context = sandbox};
    return child_spawn(&spawn, &sandbox->saver.child, error) &&
           helper_watch(&sandbox->saver, error);
}

static void complete_job(struct sandbox *sandbox)
{
    struct sandbox_plan *plan = sandbox->plan;
    struct job *job = &plan->session.job;
    env_inherit(&job->env, &sandbox->image.env);
    env_inherit(&job->env, &(struct strings){(char *[]){(char[]){DEFAULT_PATH}}, 1});
    if (!job->user[0])
        text_format(job->user, sizeof job->user, "%s", sandbox->image.user);
    job->keeps_disk = plan->machine.keeps_disk = plan->name || plan->reopen_disk;
    job->sends_root = plan->saved_image != NULL;
}

static bool start(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_plan *plan = sandbox->plan;
    if (!image_open(plan->image_name, &sandbox->image, error) ||
        !kernel_prepare(plan->kernel_choice, &plan->machine.kernel, error) ||
        !accelerator_choose(&plan->machine.accelerator, error) ||
        !session_begin(&sandbox->session, error))
        return false;
    complete_job(sandbox);
    timer_start(&sandbox->session.loop, &sandbox->patience, BOOT_PATIENCE_MS);
    AUTO_CLOSE int channel = -1;
    return enrol(sandbox, error) && (channel = start_machine(sandbox, error)) >= 0 &&
           (!plan->saved_image || start_saver(sandbox, error)) &&
           session_connect(&sandbox->session, take_fd(&channel), error);
}

/* The grants end on the guest's word that the setup has. One that never says so runs no command,
 * for all we show of it, and stays under the deadline. */
static bool follow_setup(struct sandbox *sandbox, struct error *error)
{
    struct guest *guest = &sandbox->session.guest;
    if (sandbox->root_fd >= 0 && guest->stage > GUEST_BOOTING)
        channel_attach(&guest->channel, STREAM_ROOT, STREAM_RECEIVES, take_fd(&sandbox->root_fd));
    if (guest->setup < SETUP_SUCCEEDED)
        return true;
    if (sandbox->under_setup_policy) {
        dialer_change_policy(&sandbox->network.dialer, &sandbox->plan->policy);
        event_log_write(&sandbox->log, "setup-ended",
                        json_pack("{sb}", "succeeded", guest->setup == SETUP_SUCCEEDED));
    }
    sandbox->under_setup_policy = false;
    if (helper_failed(&sandbox->saver))
        return helper_explain(&sandbox->saver, "cannot save the image", error);
    if (guest->setup == SETUP_SUCCEEDED && (!sandbox->plan->saved_image || sandbox->saver.ended))
        guest_proceed(guest);
    return true;
}

static void detach(struct sandbox *sandbox)
{
    AUTO_CLOSE int parent = sandbox->plan->detach_fd, null = open("/dev/null", O_RDWR | O_CLOEXEC);
    sandbox->plan->detach_fd = 0;
    setsid();
    dup2(null, STDOUT_FILENO);
    dup2(null, STDERR_FILENO);
    if (!write_all(parent, sandbox->log.id, strlen(sandbox->log.id)))
        notify("whoever started this sandbox has gone");
}

static bool supervise(struct sandbox *sandbox, struct error *error)
{
    struct session *session = &sandbox->session;
    while (session_is_open(session)) {
        if (!session_turn(session, error) || !follow_setup(sandbox, error))
            return false;
        if (session->guest.stage > GUEST_BOOTING)
            timer_stop(&sandbox->patience);
        if (sandbox->plan->detach_fd && session->outcome->started && !session->guest.exec_status)
            detach(sandbox);
        entrances_update(&sandbox->entrances);
        /* QEMU closes its descriptors a moment before it can be reaped. */
        if (session->guest.channel.closed)
            helper_stop(&sandbox->vmm.qemu, EXIT_PATIENCE_MS);
        if (!network_check(&sandbox->network, error) || !vmm_check(&sandbox->vmm, error))
            return false;
    }
    return true;
}

/* What the guest has not written out yet is the user's work. Its network is gone by now. */
static void halt(struct sandbox *sandbox)
{
    struct guest *guest = &sandbox->session.guest;
    struct error ignored;
    if (!sandbox->plan->name || guest->stage == GUEST_BOOTING || guest->stage == GUEST_FINISHED ||
        guest->failed)
        return;
    guest_send(guest, (struct guest_message){.type = GUEST_HALT});
    timer_start(&sandbox->session.loop, &sandbox->patience, HALT_PATIENCE_MS);
    while (!guest->halted && !guest->channel.closed && timer_running(&sandbox->patience) &&
           vmm_check(&sandbox->vmm, &ignored))
        loop_turn(&sandbox->session.loop, false);
}

static void report(struct sandbox *sandbox)
{
    struct outcome *outcome = sandbox->session.outcome;
    const struct denials *denials = &sandbox->network.dialer.denials;
    if (sandbox->log.fd < 0)
        return;
    outcome->details =
        json_pack("{ss ss so sI so}", "sandbox", sandbox->log.id, "accel",
                  accelerator_name(&sandbox->plan->machine), "denials", denials_report(denials),
                  "denials_unlisted", (json_int_t)denials->unlisted, "network",
                  counters_json(&sandbox->network.counters, false));
    event_log_write(&sandbox->log, "end", outcome_json(outcome));
    if (sandbox->plan->detach_fd && outcome->started)
        say("%s could not be executed in the sandbox; run it without -d to see why",
            sandbox->plan->session.job.argv.items[0]);
    /* One that never got as far as its command holds no work, and should not hold its name. */
    if (!outcome->started || sandbox->session.guest.exec_status)
        json_object_set_new(sandbox->entry.record, "kept", json_false());
    registry_finish(&sandbox->entry, outcome_json(outcome));
}

void sandbox_run(struct sandbox_plan *plan, struct outcome *outcome)
{
    AUTO_FREE struct sandbox *sandbox = allocate(1, sizeof *sandbox);
    struct session *session = &sandbox->session;
    struct error error;
    sandbox->plan = plan;
    sandbox->log.fd = sandbox->root_fd = sandbox->image.fd = sandbox->entry.directory = -1;
    sandbox->patience.fire = patience_ended;
    session_init(session, &plan->session, outcome);
    if (!start(sandbox, &error) || !supervise(sandbox, &error)) {
        if (vmm_ran_out_of_memory(&sandbox->vmm) && outcome->started)
            session_conclude(session, OUTCOME_OUT_OF_MEMORY, 0);
        session_fail(session, &error);
    }
    entrances_close(&sandbox->entrances);
    network_stop(&sandbox->network);
    helper_stop(&sandbox->saver, 0);
    halt(sandbox);
    vmm_stop(&sandbox->vmm);
    session_stop(session);
    session_deliver(session);
    report(sandbox);
    network_free(&sandbox->network);
    session_close(session);
    event_log_close(&sandbox->log);
    registry_close(&sandbox->entry);
    image_close(&sandbox->image);
    close_fd(&sandbox->root_fd);
}
