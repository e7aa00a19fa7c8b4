#include "audit/kernel/build.h"

#include "audit/kernel/versions.h"

struct pair {
    const char *key, *value;
};

/* The series that each release came out with. Any other has a source package of its own. */
static const struct pair debian_series[] = {{"4.9", "9"},  {"4.19", "10"}, {"5.10", "11"},
                                            {"6.1", "12"}, {"6.12", "13"}, {0}};
static const struct pair ubuntu_series[] = {{"4.4", "16.04"},
                                            {"4.15", "18.04"},
                                            {"5.4", "20.04"},
                                            {"5.15", "22.04"},
                                            {"6.8", "24.04"},
                                            {"7.0", "26.04"},
                                            {0}};

/* CentOS Stream is built at redhat.com, so it comes first. */
static const struct pair builders[] = {
    {"stream.", "centos"}, {"centos", "centos"}, {"almalinux", "almalinux"}, {"rocky", "rocky"},
    {"resf.org", "rocky"}, {"oracle", "oracle"}, {"redhat.com", "rhel"},     {0}};
static const struct pair enterprise_ids[] = {{"rhel", "rhel"},     {"almalinux", "almalinux"},
                                             {"rocky", "rocky"},   {"ol", "oracle"},
                                             {"centos", "centos"}, {0}};

/* They patch their kernels, and publish nothing that we read. */
static const struct pair others[] = {
    {"liquorix", "liquorix"}, {"xanmod", "xanmod"},    {"-current-", "armbian"},
    {"-edge-", "armbian"},    {"-legacy-", "armbian"}, {"-vendor-", "armbian"},
    {"+rpt", "raspberrypi"},  {"-arch", "arch"},       {"-zen", "arch"},
    {".fc", "fedora"},        {"elrepo", "elrepo"},    {"microsoft", "microsoft"},
    {"kali", "kali"},         {"-gentoo", "gentoo"},   {"-flatcar", "flatcar"},
    {"-linuxkit", "docker"},  {"-android", "android"}, {0}};

static const char *look_up(const struct pair *table, const char *key)
{
    for (; table->key; table++)
        if (text_equal(table->key, key))
            return table->value;
    return "";
}

static const char *look_within(const struct pair *table, const char *text)
{
    for (; table->key; table++)
        if (strcasestr(text, table->key))
            return table->value;
    return "";
}

const char *architecture_name(const char *text)
{
    static const struct pair names[] = {
        {"amd64", "x86_64"}, {"x86_64", "x86_64"}, {"arm64", "arm64"}, {"aarch64", "arm64"},
        {"ppc64", "ppc64"},  {"s390x", "s390x"},   {"riscv", "riscv"}, {0}};
    return look_within(names, text);
}

static bool name(struct build *build, const char *vendor, const char *package, const char *version)
{
    SET_TEXT(build->vendor, vendor);
    SET_TEXT(build->package, package);
    SET_TEXT(build->version, version);
    return true;
}

static bool give_up(struct build *build, const char *doubt)
{
    SET_TEXT(build->doubt, doubt);
    return true;
}

static bool as_debian(const struct build_clues *clues, struct build *build)
{
    enum {
        UNAME_LENGTH = 64
    };
    struct match word, parts;
    if (!text_matches(clues->version, " Debian ([0-9][^ ]*)( ?)", &word))
        return false;
    if (!*word.group[2] && strlen(clues->version) == UNAME_LENGTH)
        return give_up(build, "uname -v was cut off inside the package's version");
    if (!text_matches(word.group[1],
                      "^[0-9.]+(~rc[0-9]+)?-[0-9.]+([~+](deb|bpo|exp)([0-9]+)([u+][0-9]+)?)?"
                      "(\\+b[0-9]+)?$",
                      &parts))
        return give_up(build, "it was rebuilt from Debian's packaging, but not by Debian");
    name(build, "debian", "linux", word.group[1]);
    const char *kind = parts.group[3], *number = parts.group[4];
    text_matches(build->version, "^[0-9]+\\.[0-9]+", &word);
    const char *series = word.group[0], *home = look_up(debian_series, series);
    if (text_equal(kind, "bpo"))
        text_format(build->release, sizeof build->release, "%s-backports", number);
    else if (text_equal(kind, "exp"))
        SET_TEXT(build->release, "experimental");
    else if (*kind || *home)
        SET_TEXT(build->release, *kind ? number : home);
    else if (text_equal(clues->os_id, "debian") && compare_deb(clues->os_version, "13") > 0)
        SET_TEXT(build->release, clues->os_version);
    else
        SET_TEXT(build->release, "unstable");
    if (text_equal(kind, "deb") && parts.group[2][0] == '~' && !text_equal(home, number))
        text_format(build->package, sizeof build->package, "linux-%s", series);
    return true;
}

static bool as_ubuntu(const struct build_clues *clues, const char *series, struct build *build)
{
    struct match abi, upload;
    if (!text_matches(clues->release, "^([0-9.]+-[0-9]+)-([a-z0-9-]+)$", &abi) ||
        (!text_matches(clues->version, "^#([^ ]+)-Ubuntu", &upload) &&
         !text_matches(clues->signature, "^Ubuntu [0-9.]+-[0-9]+\\.([^ -]+)-", &upload)))
        return false;
    SET_TEXT(build->vendor, "ubuntu");
    text_format(build->version, sizeof build->version, "%s.%s", abi.group[1], upload.group[1]);
    struct match parts;
    if (!text_matches(upload.group[1], "^[0-9.]+(~([0-9]+\\.[0-9]+)[0-9.]*|\\+fips[0-9]+)?$",
                      &parts))
        return give_up(build, "its upload number is not of the form that Ubuntu's archive uses");
    const char *home = look_up(ubuntu_series, series);
    const char *userland = text_equal(clues->os_id, "ubuntu") ? clues->os_version : "";
    SET_TEXT(build->release, *parts.group[2] ? parts.group[2] : *home ? home : userland);
    char *flavour = abi.group[2];
    if (text_ends_with(flavour, "-64k") || text_ends_with(flavour, "-lpae"))
        *strrchr(flavour, '-') = '\0';
    bool generic = text_equal(flavour, "generic");
    if (*parts.group[2] || text_equal(flavour, "oem"))
        text_format(build->package, sizeof build->package, "linux-%s%s-%s",
                    generic ? "hwe" : flavour, text_equal(flavour, "lowlatency") ? "-hwe" : "",
                    series);
    else
        text_format(build->package, sizeof build->package, "linux%s%s", generic ? "" : "-",
                    generic ? "" : flavour);
    return *build->release || give_up(build, "nothing says which Ubuntu release it was built for");
}

static bool as_proxmox(const struct build_clues *clues, struct build *build)
{
    struct match word;
    return (text_matches(clues->version, " (PMX|PVE) ([0-9][^ ]*)", &word) ||
            text_matches(clues->release, "^(([0-9.]+-[0-9]+))-pve$", &word)) &&
           name(build, "proxmox", "proxmox-kernel", word.group[2]);
}

static bool as_amazon(const struct build_clues *clues, const char *series, struct build *build)
{
    struct match parts;
    if (!text_matches(clues->release, "^(.*\\.amzn([0-9]+)[0-9.]*)\\.[a-z]", &parts) &&
        !text_matches(clues->release, "^(.*\\.amzn([0-9]+))$", &parts))
        return false;
    name(build, "amazon", "kernel", parts.group[1]);
    SET_TEXT(build->release, parts.group[2]);
    if (text_equal(build->release, "2023") && !text_equal(series, "6.1"))
        text_format(build->package, sizeof build->package, "kernel%s", series);
    return true;
}

static bool as_enterprise(const struct build_clues *clues, struct build *build)
{
    struct match parts, builder;
    if (!text_matches(clues->release,
                      "^(.*\\.el([0-9]+)(_([0-9]+))?(uek)?(\\.[0-9]+)*)"
                      "(\\.(x86_64[_v0-9]*|aarch64|ppc64le|s390x))?(\\+[a-z0-9-]+)?$",
                      &parts))
        return false;
    text_format(build->release, sizeof build->release, "%s%s%s", parts.group[2],
                *parts.group[4] ? "." : "", parts.group[4]);
    if (*parts.group[5])
        return name(build, "oracle", "kernel-uek", parts.group[1]);
    const char *vendor = "";
    if (text_matches(clues->banner, "\\(([^() ]*@[^() ]*)\\)", &builder))
        vendor = look_within(builders, builder.group[1]);
    if (!*vendor && strtol(clues->os_version, NULL, 10) == strtol(parts.group[2], NULL, 10))
        vendor = look_up(enterprise_ids, clues->os_id);
    name(build, *vendor ? vendor : "unknown",
         strstr(parts.group[1], ".rt") ? "kernel-rt" : "kernel", parts.group[1]);
    return *vendor || give_up(build, "RHEL and its rebuilds number their kernels alike but fix "
                                     "them apart, and nothing here says who built this one");
}

static bool as_suse(const struct build_clues *clues, struct build *build)
{
    struct match parts, code;
    bool userland = strstr(clues->os_id, "suse") || text_starts_with(clues->os_id, "sle");
    if (!text_matches(clues->release, "^([0-9.]+-[0-9.]+)-(default|azure|rt|kvmsmall|64kb)$",
                      &parts))
        return false;
    bool coded = text_matches(parts.group[1], "-(1[0-9])0([0-9])00\\.", &code);
    if (!coded && !userland)
        return false;
    name(build, "suse", "", parts.group[1]);
    text_format(build->package, sizeof build->package, "kernel-%s", parts.group[2]);
    if (coded)
        text_format(build->release, sizeof build->release, "%s.%s", code.group[1], code.group[2]);
    else
        SET_TEXT(build->release, clues->os_version);
    return true;
}

static void as_upstream(const struct build_clues *clues, struct build *build)
{
    struct match parts;
    const char *other = look_within(others, clues->release);
    if (*other) {
        name(build, other, "linux", clues->release);
    } else if (!text_matches(clues->release, "^([0-9]+(\\.[0-9]+)+(-rc[0-9]+)?)(.*)$", &parts)) {
        give_up(build, "uname -r does not begin with a kernel's version");
    } else if (text_matches(clues->version, " [A-Za-z]+ [0-9]+\\.[0-9.]+[^ ]*-[0-9]", NULL)) {
        give_up(build, "uname -v names a package of a distributor that is not known here");
    } else if (text_matches(parts.group[4], "^-v[678]l?(-16k)?\\+$", NULL)) {
        name(build, "raspberrypi", "linux", clues->release);
    } else if (text_matches(parts.group[4], "^-[0-9]|^\\+(deb|bpo)", NULL) &&
               !text_matches(parts.group[4], "^-[0-9]{5}-g[0-9a-f]+", NULL)) {
        give_up(build, "it has a distributor's build number, but nothing says whose");
    } else {
        name(build, "upstream", "linux", parts.group[1]);
    }
}

void build_identify(const struct build_clues *clues, struct build *build)
{
    struct match series = {0};
    *build = (struct build){.vendor = "unknown"};
    SET_TEXT(build->uname, clues->release);
    SET_TEXT(build->architecture, architecture_name(clues->release));
    text_matches(clues->release, "^[0-9]+\\.[0-9]+", &series);
    if (*look_within(others, clues->release) ||
        !(as_proxmox(clues, build) || as_debian(clues, build) ||
          as_ubuntu(clues, series.group[0], build) || as_amazon(clues, series.group[0], build) ||
          as_enterprise(clues, build) || as_suse(clues, build)))
        as_upstream(clues, build);
}

bool build_is_from(const struct build *build, const char *vendor)
{
    return text_equal(build->vendor, vendor);
}

int build_compare(const struct build *build, const char *version)
{
    struct release_number ours, theirs;
    if (build_is_from(build, "upstream") && release_number_parse(build->version, &ours) &&
        release_number_parse(version, &theirs))
        return release_number_compare(&ours, &theirs);
    if (build_is_from(build, "debian") || build_is_from(build, "ubuntu") ||
        build_is_from(build, "proxmox"))
        return compare_deb(build->version, version);
    /* SUSE's uname leaves out the last number, which only counts rebuilds of the same source. */
    const char *plain = without_epoch(version);
    if (build_is_from(build, "suse") && text_starts_with(plain, build->version) &&
        strrchr(plain, '.') == plain + strlen(build->version))
        return 0;
    return compare_rpm(build->version, version);
}

json_t *build_describe(const struct build *build)
{
    const char *parts[] = {build->vendor, build->release, build->package,
                           *build->version ? build->version : build->uname};
    AUTO_JSON json_t *words = json_array();
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (*parts[i])
            add_format(words, "%s", parts[i]);
    return json_text(join_words(words, " ", &text));
}
