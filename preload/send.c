#include "send.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "deadline.h"

#define FULL_RING_WAIT (100 * MILLISECONDS)

static struct record *wait_for_room(struct thread *thread, enum record_kind kind, uint32_t size,
                                    uint32_t spare)
{
    struct record *record = ring_reserve(&thread->writer, size, spare);

    if (!record && !thread->dropping && !session_has_failed()) {
        struct deadline deadline = deadline_in(FULL_RING_WAIT);
        futex_post(&thread->channel->doorbell, 1);
        /* The last look comes after the deadline, which may pass while this thread is off the CPU.
         */
        for (bool in_time = true; !record && in_time;) {
            in_time = sleep_briefly(deadline);
            record = ring_reserve(&thread->writer, size, spare);
        }
    }
    if (record)
        *record = (struct record){.kind = kind, .size = size};
    else
        thread->dropping = true;
    return record;
}

static bool announce(struct thread *thread)
{
    enum {
        NAME_SIZE = 16
    };
    struct thread_record *record = (struct thread_record *)wait_for_room(
        thread, RECORD_THREAD_BEGIN, ring_align(sizeof *record + NAME_SIZE), CLOSING_RESERVE);

    if (!record)
        return false;
    record->thread = thread->id;
    record->name[0] = '\0';
    prctl(PR_GET_NAME, record->name);
    send_commit(thread, &record->header, 0);
    return thread->announced = true;
}

void *send_reserve_slowly(struct thread *thread, enum record_kind kind, uint32_t size,
                          uint32_t spare)
{
    return thread->announced || announce(thread) ? wait_for_room(thread, kind, size, spare) : NULL;
}

void send_count_drop(void)
{
    struct channel *channel = session->channel;

    if (channel && !channel->holds)
        channel->dropped_events++;
}

void send_count_drop_anywhere(void)
{
    struct channel *channel = session->channel;

    if (channel)
        channel->dropped_events++;
}

/* Reserves a record that ends, at `offset`, with a text. */
static void *reserve_with_text(struct thread *thread, enum record_kind kind, size_t offset,
                               const char *text, size_t length)
{
    char *record = send_reserve(thread, kind, offset + length + 1);

    if (record) {
        memcpy(record + offset, text, length);
        record[offset + length] = '\0';
    }
    return record;
}

bool send_text_definition(struct thread *thread, uint16_t slot, const struct text *text)
{
    struct record *record = reserve_with_text(
        thread, RECORD_TEXT, offsetof(struct text_record, text), text->bytes, text->length);

    if (!record)
        return false;
    record->slot = slot;
    send_commit(thread, record, 0);
    return true;
}

int send_new_text(struct thread *thread, const struct text *text, uint16_t keep)
{
    uint16_t slot = slot_choose(thread->texts, CACHED_TEXT_SLOTS, text->hash, keep);

    if (!send_text_definition(thread, slot, text))
        return -1;
    slot_store(thread->texts, slot, text->hash);
    return slot;
}

void send_thread_name(struct thread *thread, int32_t id, const char *name)
{
    struct thread_record *record =
        reserve_with_text(thread, RECORD_THREAD_NAME, offsetof(struct thread_record, name), name,
                          strnlen(name, RECORD_MAX_TEXT));

    if (record) {
        record->thread = id;
        send_commit(thread, &record->header, 0);
    }
}

void send_note(struct thread *entered, enum report_kind kind, const char *format, ...)
{
    struct thread *thread = entered ? entered : thread_enter(NEED_RING);
    char text[2048];
    va_list arguments;

    if (!thread) {
        send_count_drop_anywhere();
        return;
    }
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct note_record *record = reserve_with_text(
        thread, RECORD_NOTE, offsetof(struct note_record, text), text, strlen(text));
    if (record) {
        record->kind = kind;
        send_commit(thread, &record->header, 0);
    } else {
        send_count_drop_anywhere();
    }
    if (!entered)
        thread_leave(thread);
}
