#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "channel/ring.h"

static struct ring ring;
static struct ring_writer writer;
static struct ring_reader reader;

static int reset(void **unused)
{
    (void)unused;
    memset(&ring, 0, sizeof ring);
    writer = (struct ring_writer){.ring = &ring};
    reader = (struct ring_reader){.ring = &ring};
    return 0;
}

/* Sizes that do not divide the ring's, so that every lap ends in a different place. */
static uint32_t size_of(uint64_t number)
{
    return ring_align(sizeof(struct record) + number * 7919 % 3000);
}

static bool put(uint64_t number, uint32_t size, uint32_t spare)
{
    struct record *record = ring_reserve(&writer, size, spare);

    if (!record)
        return false;
    *record = (struct record){RECORD_TEXT, .size = size, .time = number};
    memset(record + 1, (uint8_t)number, size - sizeof *record);
    ring_commit(&writer, size);
    return true;
}

/* Checks the next record, if there is one, and gives its room back. */
static bool take(uint64_t number, uint32_t size)
{
    struct record header;

    ring_look(&reader);
    const uint8_t *bytes = (const uint8_t *)ring_peek(&reader, &header);
    if (bytes) {
        assert_int_equal(header.time, number);
        assert_int_equal(header.size, size);
        assert_true(bytes + size <= ring.bytes + RING_BYTES);
        if (size > sizeof header) {
            assert_int_equal(bytes[sizeof header], (uint8_t)number);
            assert_memory_equal(bytes + sizeof header, bytes + sizeof header + 1,
                                size - sizeof header - 1);
        }
        ring_advance(&reader, &header);
    }
    ring_release(&reader);
    return bytes;
}

static void a_record_is_unseen_until_it_is_committed(void **state)
{
    (void)state;
    *ring_reserve(&writer, 16, 0) = (struct record){RECORD_TEXT, .size = 16, .time = 5};
    assert_false(take(5, 16));
    ring_commit(&writer, 16);
    assert_true(take(5, 16));
}

static void a_full_ring_refuses_until_room_is_released(void **state)
{
    uint64_t count = 0;

    (void)state;
    while (put(count, 1024, 0))
        count++;
    assert_int_equal(count, RING_BYTES / 1024);
    assert_true(take(0, 1024));
    assert_true(put(count, 1024, 0));
    assert_false(put(count + 1, 16, 0));
    for (uint64_t number = 1; number <= count; number++)
        assert_true(take(number, 1024));
}

static void spare_room_is_kept_for_those_that_ask_for_none(void **state)
{
    uint64_t count = 0;

    (void)state;
    while (put(count, 1024, 4096))
        count++;
    assert_int_equal(count, RING_BYTES / 1024 - 4);
    assert_true(put(count, 4096, 0));
}

static void records_stay_whole_where_the_ring_and_its_counters_wrap(void **state)
{
    const uint64_t start = -(uint64_t)(2 * RING_BYTES);

    (void)state;
    ring.head = ring.tail = writer.head = writer.known_tail = reader.tail = start;
    for (uint64_t number = 0; writer.head - start < 5 * RING_BYTES; number++) {
        assert_true(put(number, size_of(number), 0));
        assert_true(take(number, size_of(number)));
    }
    assert_false(reader.corrupt);
}

static void a_senseless_header_costs_what_is_in_the_ring_and_no_more(void **state)
{
    static const struct record senseless[] = {{RECORD_TEXT, .size = 0},
                                              {RECORD_TEXT, .size = 24},
                                              {RECORD_TEXT, .size = 80},
                                              {RECORD_TEXT, .size = UINT32_MAX - 15},
                                              {RECORD_KINDS, .size = 32}};

    (void)state;
    for (size_t i = 0; i < sizeof senseless / sizeof *senseless; i++) {
        struct record *first = (struct record *)&ring.bytes[writer.head];
        reader.corrupt = false;
        assert_true(put(1, 32, 0) && put(2, 32, 0));
        *first = senseless[i];
        assert_false(take(1, 32));
        assert_true(reader.corrupt);
        assert_true(put(3, 32, 0) && take(3, 32));
    }
}

static void a_head_further_off_than_the_ring_is_long_is_not_followed(void **state)
{
    (void)state;
    assert_true(put(1, 32, 0));
    ring.head += RING_BYTES;
    assert_false(take(1, 32));
    assert_true(reader.corrupt);
}

enum {
    RACED_RECORDS = 30000 /* some forty laps */
};

static void *put_all(void *unused)
{
    for (uint64_t number = 0; number < RACED_RECORDS; number++)
        while (!put(number, size_of(number), 0))
            sched_yield();
    return unused;
}

static void a_reader_on_another_thread_gets_every_record_in_order(void **state)
{
    pthread_t thread;

    (void)state;
    assert_int_equal(pthread_create(&thread, NULL, put_all, NULL), 0);
    for (uint64_t number = 0; number < RACED_RECORDS; number++) {
        while (!take(number, size_of(number))) {
            assert_false(reader.corrupt);
            sched_yield();
        }
    }
    pthread_join(thread, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_record_is_unseen_until_it_is_committed, reset),
        cmocka_unit_test_setup(a_full_ring_refuses_until_room_is_released, reset),
        cmocka_unit_test_setup(spare_room_is_kept_for_those_that_ask_for_none, reset),
        cmocka_unit_test_setup(records_stay_whole_where_the_ring_and_its_counters_wrap, reset),
        cmocka_unit_test_setup(a_senseless_header_costs_what_is_in_the_ring_and_no_more, reset),
        cmocka_unit_test_setup(a_head_further_off_than_the_ring_is_long_is_not_followed, reset),
        cmocka_unit_test_setup(a_reader_on_another_thread_gets_every_record_in_order, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
