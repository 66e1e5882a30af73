/* The shared ring, with both of its sides in one process. */
#include "proto/wire/ring.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "tests/unit/expect.h"

static struct ring_memory memory;
static struct ring writer = {.memory = &memory}, reader = {.memory = &memory};
static struct frame frame;

static enum frame_state read_frame(void)
{
    static uint8_t space[MAX_RING_FRAME];
    return ring_read(&reader, space, &frame, &status);
}

/* Both sides derive each message from a seed of their own. */
static size_t next_message(uint64_t *seed, uint8_t message[MAX_RING_FRAME])
{
    size_t size = random_below(seed, random_below(seed, 100) ? 100 : MAX_RING_FRAME + 1);
    random_bytes(seed, message, size);
    return size;
}

TEST(a_full_ring_has_room_again_after_a_read)
{
    const uint8_t message[1016] = {0};
    size_t count = 0;
    for (; ring_has_room(&writer, sizeof message); count++)
        ring_write(&writer, message, sizeof message);
    ck_assert_uint_eq(count, RING_BYTES / 1024);
    ck_assert(!ring_has_room(&writer, 0));
    ck_assert_int_eq(read_frame(), FRAME_READY);
    ck_assert(ring_has_room(&writer, sizeof message) &&
              !ring_has_room(&writer, sizeof message + 1));
}

TEST(a_ring_tells_which_cpu_its_job_last_wrote_from)
{
    cpu_set_t allowed;
    ck_assert_int_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE && ring_has_room(&writer, 0); cpu++) {
        cpu_set_t one = {0};
        CPU_SET(cpu, &one);
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
        ring_write(&writer, (const uint8_t *)"", 0);
        ck_assert_uint_eq(memory.job_cpu, cpu + 1);
    }
}

TEST(a_message_wraps_around_the_ring_and_the_counter)
{
    for (uint64_t before_end = 8; before_end <= 40; before_end += 8) {
        memory.written = memory.read = -before_end;
        writer = reader = (struct ring){&memory, -before_end, -before_end};
        const char *text = text_of("%.20s", &"abcdefghijklmnopqrstuvwxyz"[before_end / 8]);
        ck_assert(ring_has_room(&writer, 20));
        ring_write(&writer, (const uint8_t *)text, 20);
        ck_assert_int_eq(read_frame(), FRAME_READY);
        ck_assert(frame.size == 20 && memcmp(frame.data, text, 20) == 0);
        ck_assert_int_eq(read_frame(), FRAME_NONE);
    }
}

TEST(corrupt_counters_and_headers_are_refused)
{
    const struct {
        uint64_t written;
        struct frame_header header;
    } cases[] = {
        {RING_BYTES + 8, {0}},
        {UINT64_MAX, {0}},
        {7, {0}},
        {16, {.size = 9}},
        {RING_BYTES, {.size = MAX_RING_FRAME + 1}},
        {8, {.fd_count = 1}},
        {8, {.zero = 1}},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        reader = (struct ring){.memory = &memory};
        memory.written = cases[i].written;
        memcpy(memory.frames, &cases[i].header, sizeof cases[i].header);
        ck_assert_msg(read_frame() == FRAME_MALFORMED, "case %zu was taken", i);
    }
}

TEST(the_doorbell_rings_once_and_only_for_a_sleeper)
{
    const uint8_t byte = 0;
    ck_assert(!ring_write(&writer, &byte, 1));
    ck_assert(!ring_sleep(&reader));
    ck_assert_int_eq(read_frame(), FRAME_READY);
    ck_assert(ring_sleep(&reader));
    ck_assert(ring_write(&writer, &byte, 1));
    ck_assert(!ring_write(&writer, &byte, 1));
}

enum {
    MESSAGES = 30000
};

static void *write_all(void *doorbell)
{
    uint64_t seed = 4;
    uint8_t message[MAX_RING_FRAME];
    for (int i = 0; i < MESSAGES; i++) {
        size_t size = next_message(&seed, message);
        while (!ring_has_room(&writer, size))
            sched_yield();
        if (ring_write(&writer, message, size))
            sem_post(doorbell);
    }
    return NULL;
}

TEST(two_threads_lose_no_frame_and_no_wake)
{
    sem_t doorbell;
    pthread_t thread;
    sem_init(&doorbell, 0, 0);
    ck_assert(pthread_create(&thread, NULL, write_all, &doorbell) == 0);
    uint64_t seed = 4;
    uint8_t message[MAX_RING_FRAME];
    for (int i = 0; i < MESSAGES; i++) {
        enum frame_state state;
        while ((state = read_frame()) == FRAME_NONE)
            if (ring_sleep(&reader))
                sem_wait(&doorbell);
        size_t size = next_message(&seed, message);
        ck_holds(state == FRAME_READY && frame.size == size);
        ck_holds(memcmp(frame.data, message, size) == 0);
    }
    pthread_join(thread, NULL);
}
