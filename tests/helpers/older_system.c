/* older-system FEATURE... -- COMMAND: runs a command as on a system that lacks those features. */
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int take_away(scmp_filter_ctx filter, const char *feature)
{
    if (strcmp(feature, "namespaces") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 0);
    if (strcmp(feature, "landlock") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset),
                                0);
    if (strcmp(feature, "peek-offset") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(setsockopt), 2,
                                SCMP_A1(SCMP_CMP_EQ, SOL_SOCKET),
                                SCMP_A2(SCMP_CMP_EQ, SO_PEEK_OFF));
    if (strcmp(feature, "large-writes") == 0) /* as a tap that refuses TSO frames does */
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(write), 1,
                                SCMP_A2(SCMP_CMP_GT, 4000));
    return -EINVAL;
}

int main(int argc, char **argv)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int at = 1, status = 0;
    for (; at < argc && status == 0 && strcmp(argv[at], "--") != 0; at++)
        status = take_away(filter, argv[at]);
    if (status == 0 && at + 1 < argc && seccomp_load(filter) == 0)
        execv(argv[at + 1], argv + at + 1);
    perror("older-system");
    return 99;
}
