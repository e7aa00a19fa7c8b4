#include "api/templates.h"

static const struct {
    const char *name, *text;
} programs[] = {
#include "guest_programs.inc"
};

const char *guest_program(const char *name)
{
    size_t i = 0;
    while (!text_equal(programs[i].name, name))
        INVARIANT(++i < COUNT_OF(programs));
    return programs[i].text;
}
