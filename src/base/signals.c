#include "base/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

int signals_open(bool has_guest, struct error *error)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        struct sigaction current;
        if (sigaction(handled[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(&set, handled[i]);
    }
    if (has_guest) {
        sigaddset(&set, SIGWINCH);
        sigaddset(&set, SIGNAL_END_NOW);
    }
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, "cannot listen for signals");
    return fd;
}

int signals_open_as_server(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

int signals_next(int fd, bool *from_keyboard)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return 0;
    if (from_keyboard)
        *from_keyboard = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP;
    return (int)info.ssi_signo;
}
