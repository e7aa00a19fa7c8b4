/* Ending a guest whose disk is kept, or that writes to a volume: what it has not written out yet is
 * the user's work. */
#include <sys/stat.h>

#include "store/disk_activity.h"
#include "supervisor/run.h"

enum {
    LOOK_INTERVAL_MS = 250
};

static void wake(struct timer *timer)
{
    (void)timer;
}

bool run_halt(struct run *run)
{
    struct guest *guest = &run->session.guest;
    struct timer look = {.fire = wake};
    struct error ignored;
    /* Nothing but a job writes what could be missed, and a job syncs before it finishes or is
     * paused. */
    if (guest->phase <= PHASE_GREETED || guest->phase == PHASE_FINISHED ||
        run->saving.stage == SAVING_PAUSED)
        return true;
    bool writes_last = run->plan->name || attached_volumes_are_written(&run->plan->volumes);
    if (!writes_last || run->supervisor.quarantined)
        return false;
    struct disk_activity activity = disk_activity_begin(run->supervisor.entry.directory);
    guest->halted = false;
    guest_send(guest, (struct guest_message){.type = GUEST_HALT});
    while (!guest->halted && !guest->channel.closed && vmm_check(&run->boot.vmm, &ignored) &&
           disk_activity_goes_on(&activity, 0)) {
        timer_start(&run->session.loop, &look, LOOK_INTERVAL_MS);
        loop_turn(&run->session.loop, false);
        /* All who wait for the halt look at the sandbox's own disk. */
        if (attached_volumes_have_changed(&run->plan->volumes))
            futimens(run->boot.disk, NULL);
    }
    timer_stop(&look);
    return guest->halted;
}
