/* The sandbox's volumes, in the guest. */
#pragma once

#include "init/account.h"
#include "wire/guest_message.h"

/* Before the setup. */
MUST_CHECK bool volumes_mount(const struct job *job, struct error *error);
/* After the workspace was handed over, which unmounts those beneath it. */
MUST_CHECK bool volumes_hand_over(const struct job *job, const struct account *account,
                                  struct error *error);
/* In any of init's processes. */
bool volumes_are_written(void);
