#include "supervisor/sandbox.h"

#include <fcntl.h>
#include <unistd.h>

#include "qemu_shim/shim.h"
#include "supervisor/run.h"

enum {
    EXIT_TIMEOUT_MS = 500
};

void sandbox_plan_free(struct sandbox_plan *plan)
{
    if (job_has_copies(&plan->session.job))
        close_fd(&plan->copies_fd);
    session_plan_free(&plan->session);
    access_free(&plan->access);
    json_decref(plan->labels);
    json_decref(plan->narrowing);
    buffer_free(&plan->specification);
    strings_free(&plan->default_env);
    if (plan->image.digest[0])
        image_close(&plan->image);
}

static void boot_timed_out(struct timer *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, boot_timeout);
    struct error error;
    char line[300];
    error_set(&error, "the guest did not boot within %d s; its console's last line: %s",
              BOOT_TIMEOUT_MS / 1000,
              tail_line(&run->boot.vmm.console.tail, "", line, sizeof line));
    session_fail(&run->session, &error);
}

static void hold(struct supervisor *supervisor, bool held)
{
    struct run *run = CONTAINER_OF(supervisor, struct run, supervisor);
    session_hold(&run->session, held);
    if (held) {
        child_freeze(&run->boot.vmm.qemu.child);
        timer_stop(&run->boot_timeout);
        listeners_cut(&run->listeners);
        struct error none;
        (void)!run_end_saving(run, "it has been quarantined", &none);
    } else {
        child_thaw(&run->boot.vmm.qemu.child);
        guest_send_time(&run->session.guest);
        timer_start(supervisor->loop, &run->boot_timeout, BOOT_TIMEOUT_MS);
    }
}

static int open_memory(struct supervisor *supervisor, struct error *error)
{
    struct run *run = CONTAINER_OF(supervisor, struct run, supervisor);
    return vmm_open_memory(&run->boot.vmm, O_RDONLY, error);
}

static bool change_port(struct supervisor *supervisor, bool adds, const char *port,
                        struct error *error)
{
    struct run *run = CONTAINER_OF(supervisor, struct run, supervisor);
    return (adds ? run_add_port : run_remove_port)(run, port, error);
}

static bool open_tunnel(struct supervisor *supervisor, uint16_t port, int *fd, struct error *error)
{
    struct run *run = CONTAINER_OF(supervisor, struct run, supervisor);
    return listeners_open_tunnel(&run->listeners, port, fd, error);
}

static bool take_narrowing(struct sandbox_plan *plan, struct error *error)
{
    const struct sandbox_entry *origin = plan_origin(plan);
    return (plan->narrowing || !origin ||
            narrowing_load(origin->directory, &plan->narrowing, error)) &&
           narrowing_parse(plan->narrowing, &plan->access.narrowing, error) &&
           narrowing_declare_headers(plan->narrowing, &plan->access.secrets, error);
}

/* Every new guest has the disk, so that one template serves those with and without a workspace. */
static bool start_layer(struct run *run, struct error *error)
{
    const struct sandbox_plan *plan = run->plan;
    char path[PATH_MAX];
    if (plan_origin(plan))
        return true;
    if (!path_join(path, run->supervisor.entry.path, LAYER_FILE, error) ||
        (run->boot.layer = layer_create(&run->layer, path, plan->machine.disk, error)) < 0)
        return false;
    if (plan->session.job.has_layer)
        return layer_start_builder(&run->layer, &run->session, plan->machine.disk, error);
    return unlink(path) == 0 || fail_errno(error, "cannot remove %s", path);
}

static bool start_network(struct run *run, struct error *error)
{
    const struct sandbox_plan *plan = run->plan;
    const struct gate_config config = {.link =
                                           plan->machine.has_tap ? LINK_STAND_IN : LINK_VHOST_USER,
                                       .mtu = plan->machine.mtu,
                                       .max_flows = plan->max_flows};
    const struct tap_setup tap = {
        .header_size = SHIM_HEADER_SIZE, .checksums = true, .tso4 = true, .tso6 = true};
    if (!supervisor_start_network(&run->supervisor, config, -1, plan->session.job.setup.count > 0,
                                  error))
        return false;
    if (plan->machine.has_tap)
        network_set_up_tap(&run->supervisor.network, &tap);
    return true;
}

/* Returns our end of the guest's channel, or -1. */
static int start_guest(struct run *run, struct error *error)
{
    struct sandbox_plan *plan = run->plan;
    struct supervisor *supervisor = &run->supervisor;
    if (plan_origin(plan))
        return run_resume(run, error);
    if (boot_will_save_template(&run->boot, supervisor, &run->session, &plan->image, plan->cold) &&
        plan->volumes.count > 0 &&
        !boot_save_template_apart(&run->boot, supervisor, &run->session, &plan->image, error))
        return -1;
    if (!plan->machine.becomes_template)
        layer_go_ahead(&run->layer);
    return boot_start(&run->boot, supervisor, &plan->image, error);
}

static bool start(struct run *run, struct error *error)
{
    struct sandbox_plan *plan = run->plan;
    struct job *job = &plan->session.job;
    const struct sandbox_entry *origin = plan_origin(plan);
    if (!take_narrowing(plan, error) || !accelerator_choose(&plan->machine.accelerator, error) ||
        !run_find_saved(run, error) ||
        (!run->saved.facts && !kernel_prepare(plan->kernel_choice, &plan->machine.kernel, error)) ||
        !session_begin(&run->session, error) || !run_watch_clock(run, error))
        return false;
    timer_start(&run->session.loop, &run->boot_timeout, BOOT_TIMEOUT_MS);
    job->has_layer = origin ? record_has_layer(origin->record, origin->directory)
                            : job->has_workspace && plan->machine.kernel.has_erofs;
    if (!run_enrol(run, error) ||
        !attached_volumes_claim(&plan->volumes, run->supervisor.log.id, origin != NULL, job,
                                error) ||
        !run_recall_network(run, error) || !start_network(run, error))
        return false;
    env_inherit(&job->env, &plan->default_env);
    text_format(job->host_name, sizeof job->host_name, "%.12s", run->supervisor.log.id);
    job->sends_root = plan->saved_image != NULL;
    if (plan->saved_image && !run_start_saver(run, error))
        return false;
    if (!session_start_copiers(&run->session, error) || !start_layer(run, error))
        return false;
    int channel = start_guest(run, error);
    if (channel < 0 || !session_connect(&run->session, channel, error))
        return false;
    run->session.loop.now = monotonic_ms();
    if (run->boot.restored || run->is_resumed)
        guest_skip_greeting(&run->session.guest);
    return true;
}

/* Each of these ends the sandbox, so none can be seen twice. */
static const char *sign_of_attack(struct run *run)
{
    /* QEMU closes its descriptors a moment before it can be reaped. */
    if (run->session.guest.channel.closed && !run->session.guest.channel.violated)
        helper_stop(&run->boot.vmm.qemu, EXIT_TIMEOUT_MS);
    if (helper_broke_its_jail(&run->boot.vmm.qemu) || helper_broke_its_jail(&run->layer.builder) ||
        helper_broke_its_jail(&run->session.unpacker))
        return "a jailed process made a forbidden system call";
    return run->session.guest.channel.violated ? "the guest sent an invalid control message" : NULL;
}

static bool follow(struct run *run, struct error *error)
{
    if (!session_follow(&run->session, error) || !run_follow_phases(run, error) ||
        !run_follow_saving(run, error))
        return false;
    if (run->session.guest.awake)
        timer_stop(&run->boot_timeout);
    listeners_update(&run->listeners);
    return true;
}

/* The job brings the guest the certificate that it must trust, and placeholders that begin like
 * the values, some of which have only now been minted. */
static bool await_inspection(struct run *run, struct error *error)
{
    const struct inspection *inspection = &run->supervisor.network.inspection;
    struct job *job = &run->plan->session.job;
    while (!inspection_is_ready(inspection) && session_is_open(&run->session)) {
        loop_turn(run->supervisor.loop, false);
        if (!supervisor_check(&run->supervisor, error))
            return false;
    }
    if (inspection_ca_pem(inspection))
        strings_add(&job->authority, inspection_ca_pem(inspection));
    secrets_add_placeholders(&run->plan->access.secrets, &job->env);
    secrets_add_setup_placeholders(&run->plan->access.secrets, &job->setup_env);
    return true;
}

static bool supervise(struct run *run, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    if (!await_inspection(run, error) ||
        (session_is_open(&run->session) && !supervisor->quarantined && !follow(run, error)))
        return false;
    for (const char *sign = NULL; session_is_open(&run->session);) {
        loop_turn(supervisor->loop, false);
        if (!sign && (sign = sign_of_attack(run)))
            supervisor_suspect(supervisor, sign);
        if ((!supervisor->quarantined && !follow(run, error)) ||
            !supervisor_check(supervisor, error))
            return false;
        /* Without its VM, a quarantine has nothing to hold but files. */
        if ((!supervisor->quarantined || run->boot.vmm.qemu.ended) &&
            !vmm_check(&run->boot.vmm, error))
            return false;
    }
    return true;
}

static enum disk_use disk_use_of(const struct sandbox_plan *plan)
{
    if (plan_origin(plan))
        return DISK_REOPENED;
    return plan->name ? DISK_KEPT : DISK_THROWN_AWAY;
}

static void stop(struct run *run)
{
    struct session *session = &run->session;
    enum outcome_kind kind = session->outcome->kind;
    bool has_finished =
        kind == OUTCOME_PENDING && !session->was_told_to_end && session->lateness == IN_TIME;
    struct error ignored;
    (void)!run_end_saving(run, "it is ending", &ignored);
    timer_stop(&run->boot_timeout);
    watch_close(&session->loop, &run->clock_jumps);
    listeners_close(&run->listeners);
    network_stop(&run->supervisor.network, has_finished ? NETWORK_FINISHED : NETWORK_CUT);
    helper_stop(&run->saver, 0);
    layer_close(&run->layer);
    bool is_synced = run_halt(run);
    boot_stop(&run->boot, kind == OUTCOME_ERROR && !session->guest.awake);
    attached_volumes_release(&run->plan->volumes);
    session_stop(session);
    session_deliver(session);
    run_report(run, is_synced);
}

void sandbox_run(struct sandbox_plan *plan, struct outcome *outcome)
{
    AUTO_FREE struct run *run = allocate(1, sizeof *run);
    struct session *session = &run->session;
    struct error error;
    plan->machine.disk_use = disk_use_of(plan);
    run->plan = plan;
    run->root_fd = run->clock_jumps.fd = run->saved.directory = -1;
    run_init_saving(run);
    run->boot_timeout.fire = boot_timed_out;
    layer_init(&run->layer, plan->name != NULL);
    boot_init(&run->boot, &plan->machine, &plan->volumes);
    run->boot.keeps_disk = plan->name != NULL;
    run->boot.template.timeout_ms = plan->session.timeout_ms;
    run->supervisor.hold = hold;
    run->supervisor.open_memory = open_memory;
    run->supervisor.begin_saving = run_begin_saving;
    run->supervisor.open_tunnel = open_tunnel;
    run->supervisor.change_port = change_port;
    supervisor_init(&run->supervisor, &session->loop, &plan->access);
    session_init(session, &plan->session, outcome);
    if (!start(run, &error) || !supervise(run, &error)) {
        if (vmm_ran_out_of_memory(&run->boot.vmm) && outcome->started)
            session_conclude(session, OUTCOME_OUT_OF_MEMORY, 0);
        session_fail(session, &error);
    }
    stop(run);
    supervisor_close(&run->supervisor);
    session_close(session);
    close_fd(&run->root_fd);
    saved_close(&run->saved);
}
