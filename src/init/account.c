#include "init/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

static bool is_number(const char *text, uint64_t *number)
{
    return text_to_number(text, strlen(text), UINT32_MAX - 1, number);
}

/* Programs start $SHELL for their user, who may be one that cannot log in. */
static bool is_usable(const char *shell)
{
    return !text_ends_with(shell, "/nologin") && !text_ends_with(shell, "/false") &&
           access(shell, X_OK) == 0;
}

/* A number needs no entry. */
static bool find_user(const char *wanted, struct account *account)
{
    uint64_t number = 0;
    bool numeric = is_number(wanted, &number), found = false;
    *account = (struct account){.user = (uid_t)number, .group_count = 1, .shell = "/bin/sh"};
    text_format(account->name, NAME_MAX, "%s", number == 0 ? "root" : wanted);
    text_format(account->home, PATH_MAX, "%s", number == 0 ? "/root" : "/");
    FILE *file = fopen("/etc/passwd", "re");
    for (const struct passwd *entry; file && !found && (entry = fgetpwent(file));) {
        found = numeric ? entry->pw_uid == number : text_equal(entry->pw_name, wanted);
        if (!found)
            continue;
        account->user = entry->pw_uid;
        account->groups[0] = entry->pw_gid;
        text_format(account->home, PATH_MAX, "%s", entry->pw_dir);
        text_format(account->name, NAME_MAX, "%s", entry->pw_name);
        if (is_usable(entry->pw_shell))
            text_format(account->shell, PATH_MAX, "%s", entry->pw_shell);
    }
    if (file)
        fclose(file);
    return found || numeric || text_equal(wanted, "root");
}

/* With a `wanted` group the user has only that one, as in Docker. */
static bool find_groups(const char *wanted, struct account *account)
{
    uint64_t number;
    bool found = !wanted || is_number(wanted, &number);
    if (wanted && found)
        account->groups[0] = (gid_t)number;
    FILE *file = fopen("/etc/group", "re");
    for (const struct group *entry; file && (entry = fgetgrent(file));) {
        if (!found && text_equal(entry->gr_name, wanted)) {
            account->groups[0] = entry->gr_gid;
            found = true;
        }
        for (char **member = entry->gr_mem; !wanted && *member; member++)
            if (text_equal(*member, account->name) && account->group_count < GROUPS_MAX)
                account->groups[account->group_count++] = entry->gr_gid;
    }
    if (file)
        fclose(file);
    return found;
}

bool account_find(const char *text, struct account *account, struct error *error)
{
    AUTO_FREE char *copy = copy_string(*text ? text : "0");
    char *group = copy;
    const char *user = strsep(&group, ":");
    if (!find_user(user, account))
        return fail(error, "the image has no user '%s'; give --user one that it has, or a number",
                    user);
    return find_groups(group, account) ||
           fail(error, "the image has no group '%s'; give --user one that it has, or a number",
                group);
}

void account_export(const struct account *account)
{
    setenv("HOME", account->home, false);
    setenv("USER", account->name, false);
    setenv("LOGNAME", account->name, false);
    setenv("SHELL", account->shell, false);
}

void account_become(const struct account *account)
{
    INVARIANT(setgroups(account->group_count, account->groups) == 0 &&
              setgid(account->groups[0]) == 0 && setuid(account->user) == 0);
}
