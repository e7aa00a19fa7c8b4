#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "unit.h"

TEST(notices_wait_up_to_32_kib_and_failures_do_not)
{
    enum {
        LINE_SIZE = 64,
        ROOM = 32 * KIB
    };
    AUTO_CLOSE int fd = memfd_create("said", 0);
    AUTO_BUFFER struct buffer said = {0};
    say_through(fd);
    hold_notices();
    for (int i = 0; i <= ROOM / LINE_SIZE; i++)
        notify("%0*d", (int)(LINE_SIZE - strlen("bulkhead: \n")), i);
    say("now");
    assert_int_equal(lseek(fd, 0, SEEK_CUR), strlen("bulkhead: now\n"));
    release_notices();
    notify("last");
    lseek(fd, (off_t)strlen("bulkhead: now\n") + ROOM, SEEK_SET);
    assert_true(read_to_end(fd, KIB, &said));
    assert_true(text_starts_with(buffer_text(&said), "bulkhead: 1 more such lines"));
    assert_true(text_ends_with(buffer_text(&said), "bulkhead: last\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(notices_wait_up_to_32_kib_and_failures_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
