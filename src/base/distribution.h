/* What this host's distribution calls a package, and how one is installed there. */
#pragma once

struct install_advice {
    char text[160];
};

/* The command, for a package that is known by Debian's name for it. */
struct install_advice distribution_install_advice(const char *package);
