#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "id_cache.h"

enum {
    KEYS = 4 << ID_CACHE_BITS
};

/* They differ in one word, or only in their kind. */
static struct id_key key_number(unsigned number)
{
    struct id_key key = {number % 2 ? KEY_SITE : KEY_CALL_SHAPE, 3, {0}};

    key.words[number / 2 % 3] = number / 6 + 1;
    return key;
}

static void full_cache_forgets_but_never_confuses(void **state)
{
    static struct id_cache cache;
    unsigned known = 0;

    (void)state;
    assert_int_equal(id_cache_find(&cache, (struct id_key){KEY_SITE, 3, {0}}), -1);
    for (unsigned number = 0; number < KEYS; number++) {
        assert_int_equal(id_cache_find(&cache, key_number(number)), -1);
        id_cache_keep(&cache, key_number(number), number);
    }
    for (unsigned number = 0; number < KEYS; number++) {
        int64_t id = id_cache_find(&cache, key_number(number));
        assert_true(id == -1 || id == number);
        known += id == number;
    }
    assert_in_range(known, KEYS / 8, KEYS / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(full_cache_forgets_but_never_confuses)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
