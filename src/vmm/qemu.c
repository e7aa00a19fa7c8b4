#include "vmm/qemu.h"

#include "base/digest.h"

static const struct tool usual = {"qemu-system-x86_64", "qemu-system-x86"};
static const struct tool red_hats = {"/usr/libexec/qemu-kvm", "qemu-system-x86"};

static const struct tool *installed(void)
{
    char path[PATH_MAX];
    struct error ignored;
    return !tool_find(&usual, path, &ignored) && path_exists(red_hats.name) ? &red_hats : &usual;
}

bool qemu_find(char path[PATH_MAX], struct error *error)
{
    return tool_find(installed(), path, error);
}

bool qemu_launch(struct launch *launch, struct error *error)
{
    static const char *const firmware[] = {"share/qemu", "share/qemu-kvm", "share/seabios"};
    if (!launch_foreign(launch, installed(), &jail_vmm, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(firmware); i++)
        launch_grant_installed(launch, firmware[i]);
    return true;
}

static bool ask_for_machines(struct buffer *listing, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    if (!qemu_launch(&launch, error))
        return false;
    strings_add(&launch.argv, "-no-user-config");
    strings_add(&launch.argv, "-machine");
    strings_add(&launch.argv, "help");
    return child_run(launch_ready(&launch, NULL, 0), listing, error) ||
           fail_within(error, "QEMU failed");
}

/* Each line after the heading begins with a machine's name. */
static bool choose(struct buffer *listing, enum board *board)
{
    *board = strstr(buffer_text(listing), "\nmicrovm ") ? BOARD_MICROVM : BOARD_Q35;
    return *board == BOARD_MICROVM || strstr(buffer_text(listing), "\nq35 ");
}

bool qemu_board(enum board *board, struct error *error)
{
    AUTO_BUFFER struct buffer kept = {0}, listing = {0};
    char program[PATH_MAX], path[PATH_MAX];
    struct digest key;
    struct error ignored;
    if (!qemu_find(program, error))
        return false;
    bool has_place = digest_of_identity(program, "machines 1", &key) &&
                     home_directory(HOME_CACHE, "qemu", path, &ignored) &&
                     path_join(path, path, key.hex, &ignored);
    if (has_place && read_file(path, MIB, &kept, &ignored) && choose(&kept, board))
        return true;
    if (!ask_for_machines(&listing, error))
        return false;
    if (!choose(&listing, board))
        return fail(error,
                    "%s has neither the microvm nor the q35 machine; put another QEMU first "
                    "on PATH",
                    program);
    /* On a full disk it is asked each time. */
    if (has_place)
        (void)!replace_file(path, buffer_bytes(&listing), listing.length, &ignored);
    return true;
}

/* As in "virtio-blk-device,drive=image". */
static void add_pci_device(struct strings *argv, const char *device, const char *suffix)
{
    /* Under TCG, vhost-user with MSI-X crashes QEMU. */
    strings_add_format(argv, "%.*s-pci,disable-legacy=on,romfile=%s%s", (int)(suffix - device),
                       device, text_starts_with(device, "virtio-net") ? ",vectors=0" : "",
                       suffix + strlen("-device"));
}

void qemu_move_to_q35(struct strings *argv)
{
    struct strings moved = {0};
    for (size_t i = 0; i < argv->count; i++) {
        const char *word = argv->items[i], *option = i > 0 ? argv->items[i - 1] : "";
        if (text_equal(option, "-M"))
            /* Each of these is a device that a guest could otherwise attack. */
            strings_add(&moved, "q35,memory-backend=ram,sata=off,smbus=off,smm=off,usb=off,"
                                "vmport=off,i8042=off");
        else if (text_equal(option, "-device") && strstr(word, "-device,"))
            add_pci_device(&moved, word, strstr(word, "-device,"));
        else if (text_equal(word, "-global") && text_starts_with(argv->items[i + 1], "virtio-mmio"))
            i++; /* such a QEMU lacks it */
        else
            strings_add(&moved, word);
    }
    strings_free(argv);
    *argv = moved;
}
