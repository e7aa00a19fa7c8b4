#include "jail/jail.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "jail/layers.h"

#define ROOM_FOR_CODE (256 * MIB)
#define STACK_SIZE (8 * MIB)
#define FROZEN_STACK_SIZE (512 * KIB)

void jail_grant(struct jail *jail, const char *path, enum jail_access access)
{
    INVARIANT(jail->grant_count < JAIL_GRANTS_MAX && path[0] == '/');
    jail->grants[jail->grant_count++] = (struct jail_grant){path, access};
}

bool jail_feasible(const struct jail_profile *profile, struct jail_layers layers,
                   struct error *error)
{
    if (profile->opens_files && !layers.namespaces && !layers.landlock_abi)
        return fail(error,
                    "cannot keep the %s away from your files: this system has neither Landlock "
                    "nor unprivileged user namespaces; enable one (`bulkhead doctor` says how)",
                    profile->name);
    return true;
}

static bool lower_limit(unsigned resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = MIN(wanted, limit.rlim_max);
    return setrlimit(resource, &limit) == 0;
}

/* The limit on a stack holds for each piece of it, and munmap() makes pieces. So the stack is grown
 * now, by one read, and never again. */
static bool freeze_stack(void)
{
    const volatile char *frame = __builtin_frame_address(0);
    (void)*(frame - FROZEN_STACK_SIZE);
    return lower_limit(RLIMIT_STACK, 0);
}

/* Stacks, and pages that were made read-only, are not data. They do count as address space. */
static bool limit_memory(const struct jail *jail)
{
    rlim_t data = jail->profile->max_data + jail->more_memory;
    /* The limit on the stack is also the size of each thread's. */
    if (!lower_limit(RLIMIT_DATA, data) || !lower_limit(RLIMIT_STACK, STACK_SIZE))
        return false;
    return jail->profile->maps_any_guest ? freeze_stack()
                                         : lower_limit(RLIMIT_AS, data + ROOM_FOR_CODE);
}

static bool limit_resources(const struct jail *jail, struct error *error)
{
#ifdef __SANITIZE_ADDRESS__
    const bool has_shadow_memory = true; /* which passes any limit */
#else
    const bool has_shadow_memory = false;
#endif
    if (jail->has_no_huge_pages)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    return (lower_limit(RLIMIT_CORE, 0) && lower_limit(RLIMIT_NOFILE, jail->profile->max_files) &&
            lower_limit(RLIMIT_FSIZE, jail->max_file_size) &&
            (has_shadow_memory || limit_memory(jail))) ||
           fail_errno(error, "cannot set resource limits");
}

static bool drop_privileges(const struct jail *jail, struct error *error)
{
    (void)jail;
    /* This fails without CAP_SETPCAP, and then no_new_privs alone keeps execve from adding any. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return (syscall(SYS_capset, &header, none) == 0 &&
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           fail_errno(error, "cannot drop capabilities");
}

bool jail_enter(const struct jail *jail, struct error *error)
{
    static bool (*const stages[])(const struct jail *, struct error *) = {
        namespaces_enter, drop_privileges, landlock_enter, limit_resources, seccomp_enter,
    };
    if (!jail_feasible(jail->profile, jail->layers, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        if (!stages[i](jail, error))
            return fail(error, "cannot jail the %s: %s", jail->profile->name, error->text);
    return true;
}

static bool layers_from_environment(struct jail_layers *layers, struct error *error)
{
    const char *text = getenv(JAIL_LAYERS_VARIABLE);
    uint64_t abi;
    if (!text || !(text_starts_with(text, "0,") || text_starts_with(text, "1,")) ||
        !text_to_number(text + 2, strlen(text + 2), INT32_MAX, &abi))
        return fail(error, "%s is a part of bulkhead, which starts it when needed",
                    program_invocation_short_name);
    *layers = (struct jail_layers){.namespaces = text[0] == '1', .landlock_abi = (int)abi};
    return true;
}

void jail_self(const struct jail_profile *profile, rlim_t max_file_size)
{
    struct jail jail = {.profile = profile, .max_file_size = max_file_size};
    struct error error;
    /* Failed writes are reported as errors. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (layers_from_environment(&jail.layers, &error) && jail_enter(&jail, &error))
        return;
    say("%s", error.text);
    _exit(EXIT_OWN_FAILURE);
}
