/* jail-memory PROFILE NAMESPACES LANDLOCK_ABI
 *
 * Takes all the private memory that a profile allows, without touching it, then says "full" and
 * waits for the end of its input. */
#include <sys/mman.h>
#include <unistd.h>

#include "all_profiles.h"
#include "base/text.h"
#include "jail/jail.h"

int main(int argc, char **argv)
{
    const size_t page = (size_t)getpagesize();
    struct jail jail = {0};
    struct error error;
    INVARIANT(argc == 4);
    jail.layers = (struct jail_layers){argv[2][0] == '1', (int)strtol(argv[3], NULL, 10)};
    for (size_t i = 0; i < COUNT_OF(all_profiles); i++)
        if (text_equal(all_profiles[i]->name, argv[1]))
            jail.profile = all_profiles[i];
    INVARIANT(jail.profile && jail_enter(&jail, &error));
    for (size_t size = 16 * GIB; size >= page; size /= 2)
        (void)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                   -1, 0);
    _exit(write(STDOUT_FILENO, "full\n", 5) != 5 || read(STDIN_FILENO, &(char){0}, 1) != 0);
}
