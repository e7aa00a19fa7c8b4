#include "supervisor/reader.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "image/store.h"
#include "vmm/template.h"
#include "vmm/top_layer.h"

enum {
    BOOT_TIMEOUT_MS = 180 * 1000,
    EXIT_TIMEOUT_MS = 500
};

struct disk_reader {
    struct session_peer peer;
    const struct sandbox_entry *entry;
    struct session *session;
    int disk, layer;
    struct disk_chain under;
    struct image image;
    struct machine machine;
    struct vmm vmm;
    struct vm_template template;
    bool is_restored;
};

/* Returns our end of the guest's channel, or -1. */
static int start_qemu(struct disk_reader *reader, int disk, int layer, struct error *error)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    AUTO_CLOSE int top_layer = top_layer_create(reader->machine.disk, error);
    if (top_layer < 0)
        return -1;
    if (!make_socket_pair(SOCK_STREAM, &ours, &theirs)) {
        error_set_errno(error, "cannot make a socket pair");
        return -1;
    }
    struct vmm_devices devices = {.channel = theirs, .network = -1, .console_log = -1};
    vmm_add_disk(&devices, (struct disk){SERIAL_SCRATCH, DISK_UNDER_LAYER, disk, top_layer,
                                         disk == reader->disk ? &reader->under : NULL});
    vmm_add_disk(&devices, read_only_disk(SERIAL_IMAGE, reader->image.fd));
    vmm_add_disk(&devices, read_only_disk(SERIAL_WORKSPACE, layer));
    bool started =
        vmm_start(&reader->vmm, &reader->session->loop, &reader->machine, &devices, error);
    return started ? take_fd(&ours) : -1;
}

static bool await_greeting(const struct disk_reader *reader, int channel)
{
    struct pollfd either[] = {{channel, POLLIN, 0}, {reader->session->signals.fd, POLLIN, 0}};
    uint8_t greeting[GREETING_SIZE];
    return channel >= 0 && poll(either, COUNT_OF(either), BOOT_TIMEOUT_MS) > 0 &&
           either[0].revents && read_fully(channel, greeting, sizeof greeting) == sizeof greeting;
}

/* On a blank disk: a kernel reads the start of each disk as it boots, and a template is shared. */
static void make_template(struct disk_reader *reader)
{
    struct error ignored;
    char path[32];
    AUTO_CLOSE int blank = memfd_create("blank", MFD_CLOEXEC);
    text_format(path, sizeof path, "/proc/self/fd/%d", blank);
    AUTO_CLOSE int read_only = open(path, O_RDONLY | O_CLOEXEC);
    if (read_only < 0 || !reader->template.path[0] ||
        ftruncate(blank, (off_t)reader->machine.disk) < 0)
        return;
    AUTO_CLOSE int channel =
        start_qemu(reader, read_only, reader->layer >= 0 ? read_only : -1, &ignored);
    if (await_greeting(reader, channel) &&
        !template_save(&reader->template, &reader->vmm, blank, &ignored))
        template_discard(&reader->template);
    vmm_stop(&reader->vmm);
}

static int restore(struct disk_reader *reader, struct error *error)
{
    char disks[sizeof reader->image.digest + sizeof SERIAL_WORKSPACE];
    text_format(disks, sizeof disks, "%s%s", reader->image.digest,
                reader->layer >= 0 ? SERIAL_WORKSPACE : "");
    if (!template_find(&reader->template, &reader->machine, disks)) {
        make_template(reader);
        if (!template_find(&reader->template, &reader->machine, disks))
            return -1;
    }
    reader->machine.awaits_devices = true;
    AUTO_CLOSE int channel = start_qemu(reader, reader->disk, reader->layer, error);
    reader->machine.awaits_devices = false;
    reader->is_restored = channel >= 0 && template_restore(&reader->template, &reader->vmm);
    if (reader->is_restored)
        return take_fd(&channel);
    template_discard(&reader->template);
    vmm_stop(&reader->vmm);
    return -1;
}

static bool prepare(struct disk_reader *reader, struct error *error)
{
    const json_t *record = reader->entry->record;
    const char *kernel = text_at(record, "kernel_path"), *image = text_at(record, "image");
    if (!disk_chain_open(&reader->under, reader->entry->directory, error))
        return false;
    struct job *job = &reader->session->plan->job;
    job->has_layer = record_has_layer(record, reader->entry->directory);
    if (job->has_layer &&
        (reader->layer = openat(reader->entry->directory, LAYER_FILE, O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot open the workspace's disk in %s", reader->entry->path);
    reader->machine = (struct machine){
        .accelerator = text_equal(text_at(record, "accel"), "tcg") ? ACCEL_TCG : ACCEL_AUTO,
        .cpus = 1,
        .memory = 512 * MIB,
        .disk = disk_chain_size(&reader->under, reader->disk),
        .disk_use = DISK_READ};
    if (!image_open_by_digest(image, text_at(record, "image_digest"), &reader->image) &&
        job->place[0] && !path_within(job->place, "/workspace"))
        notify("its image '%s' is gone, so only the files that it wrote itself are there", image);
    return kernel_prepare(path_exists(kernel) ? kernel : NULL, &reader->machine.kernel, error) &&
           accelerator_choose(&reader->machine.accelerator, error);
}

static int open_reader(struct session_peer *peer, struct session *session, struct error *error)
{
    struct disk_reader *reader = CONTAINER_OF(peer, struct disk_reader, peer);
    reader->session = session;
    if (!prepare(reader, error))
        return -1;
    int channel = restore(reader, error);
    if (channel < 0)
        return start_qemu(reader, reader->disk, reader->layer, error);
    guest_skip_greeting(&session->guest);
    return channel;
}

static bool check_reader(struct session_peer *peer, struct error *error)
{
    struct disk_reader *reader = CONTAINER_OF(peer, struct disk_reader, peer);
    /* QEMU closes its descriptors a moment before it can be reaped. */
    if (reader->session->guest.channel.closed)
        helper_stop(&reader->vmm.qemu, EXIT_TIMEOUT_MS);
    return vmm_check(&reader->vmm, error);
}

static void close_reader(struct session_peer *peer, struct session *session)
{
    struct disk_reader *reader = CONTAINER_OF(peer, struct disk_reader, peer);
    if (reader->is_restored && session->outcome->kind == OUTCOME_ERROR && !session->guest.awake)
        template_discard(&reader->template);
    vmm_stop(&reader->vmm);
    image_close(&reader->image);
    close_fd(&reader->layer);
    disk_chain_close(&reader->under);
}

static struct disk_reader *new_reader(const struct sandbox_entry *entry, int disk)
{
    struct disk_reader *reader = allocate(1, sizeof *reader);
    reader->peer = (struct session_peer){open_reader, check_reader, close_reader};
    reader->entry = entry;
    reader->disk = disk;
    reader->image.fd = reader->layer = -1;
    return reader;
}

void reader_run(const struct sandbox_entry *entry, int disk, struct session_plan *plan,
                struct outcome *outcome)
{
    AUTO_FREE struct disk_reader *reader = new_reader(entry, disk);
    session_run(plan, &reader->peer, outcome);
}

bool reader_lend(const struct sandbox_entry *entry, int disk, reader_user *use, void *context,
                 struct error *error)
{
    AUTO_FREE struct disk_reader *reader = new_reader(entry, disk);
    AUTO_FREE struct session *session = allocate(1, sizeof *session);
    struct session_plan plan = {0};
    struct outcome outcome = {0};
    session_init(session, &plan, &outcome);
    int channel = session_begin(session, error) ? open_reader(&reader->peer, session, error) : -1;
    if (channel >= 0)
        use(&session->loop, channel, reader->is_restored, context);
    close_reader(&reader->peer, session);
    session_close(session);
    return channel >= 0;
}
