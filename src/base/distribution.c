#include "base/distribution.h"

#include "base/files.h"

enum family {
    DEBIAN,
    RHEL, /* before Fedora, which it says that it is like */
    FEDORA,
    SUSE,
    ARCH,
    FAMILY_COUNT
};

static const struct {
    const char *id, *command;
} families[FAMILY_COUNT] = {
    [DEBIAN] = {"debian", "apt-get install"}, [RHEL] = {"rhel", "dnf install"},
    [FEDORA] = {"fedora", "dnf install"},     [SUSE] = {"suse", "zypper install"},
    [ARCH] = {"arch", "pacman -S"},
};

/* Only where a name differs from Debian's. */
static const char *const packages[][FAMILY_COUNT] = {
    {"qemu-system-x86", [RHEL] = "qemu-kvm-core", [FEDORA] = "qemu-system-x86-core",
     [SUSE] = "qemu-x86 qemu-microvm"},
    {"busybox-static", [RHEL] = "busybox, from EPEL", [FEDORA] = "busybox", [ARCH] = "busybox"},
    {"gpgv", [RHEL] = "gnupg2", [FEDORA] = "gnupg2", [SUSE] = "gpg2", [ARCH] = "gnupg"},
    {"squashfs-tools", [SUSE] = "squashfs"},
    {"ca-certificates", [SUSE] = "ca-certificates-mozilla"},
};

/* The words of ID and ID_LIKE; see os-release(5). */
static void read_ids(struct strings *ids)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    const char *path = path_exists("/etc/os-release") ? "/etc/os-release" : "/usr/lib/os-release";
    if (!read_file(path, 64 * KIB, &text, &ignored))
        return;
    char *lines = buffer_text(&text);
    for (char *line; (line = strsep(&lines, "\n"));) {
        const char *key = strsep(&line, "=");
        if (!text_equal(key, "ID") && !text_equal(key, "ID_LIKE"))
            continue;
        for (const char *word; (word = strsep(&line, "\"' \r"));)
            strings_add(ids, word);
    }
    strings_sort(ids);
}

/* FAMILY_COUNT if it is none of them. */
static enum family find_family(void)
{
    AUTO_STRINGS struct strings ids = {0};
    read_ids(&ids);
    /* What is made from Ubuntu often names only that. */
    if (strings_sorted_contain(&ids, "ubuntu"))
        return DEBIAN;
    enum family family = DEBIAN;
    while (family < FAMILY_COUNT && !strings_sorted_contain(&ids, families[family].id))
        family++;
    return family;
}

struct install_advice distribution_install_advice(const char *package)
{
    struct install_advice advice;
    enum family family = find_family();
    bool is_known = family < FAMILY_COUNT;
    family = is_known ? family : DEBIAN;
    const char *name = package;
    for (size_t i = 0; i < COUNT_OF(packages); i++)
        if (text_equal(packages[i][DEBIAN], package) && packages[i][family])
            name = packages[i][family];
    text_format(advice.text, sizeof advice.text, "%ssudo %s %s",
                is_known ? "" : "on Debian: ", families[family].command, name);
    return advice;
}
