/* Joins a room, greets its members, moves a counter in state, and prints what the others do.
 *
 *     hello ADDRESS ROOM [NAME [SECONDS]]
 */
#ifdef _WIN32
#include <windows.h>
#else
#define _POSIX_C_SOURCE 200809L
#include <time.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <tickrelay.h>

enum { FRAME_RATE = 50, CHAT_CHANNEL = 0, COUNTER_KEY = 0 };

static void wait_for_next_frame(void) {
#ifdef _WIN32
    Sleep(1000 / FRAME_RATE);
#else
    nanosleep(&(struct timespec){.tv_nsec = 1000000000 / FRAME_RATE}, NULL);
#endif
}

/* Other players choose these bytes, so control characters must not reach the terminal. */
static void print_line(const char *what, uint32_t member, const void *text, size_t size) {
    const unsigned char *bytes = text;
    printf("%s %u: ", what, (unsigned)member);
    for (size_t i = 0; i < size; i++) putchar(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '?');
    putchar('\n');
    (void)fflush(stdout);
}

static void greet(tr_client *client, uint32_t member) {
    tr_send_options to;
    TR_INIT(to);
    to.audience = TR_TO_LISTED;
    to.members = &member;
    to.member_count = 1;
    tr_send_with(client, TR_ORDERED, CHAT_CHANNEL, "hello", 5, &to);
}

/* Returns the exit status once there is one, or -1. */
static int handle(tr_client *client, const tr_event *event) {
    switch (event->type) {
    case TR_EVENT_JOINED: print_line("joined as", event->member, event->name, strlen(event->name)); break;
    case TR_EVENT_MEMBER_JOINED:
        print_line("member", event->member, event->name, strlen(event->name));
        greet(client, event->member);
        break;
    case TR_EVENT_MEMBER_LEFT: print_line("gone", event->member, event->reason, strlen(event->reason)); break;
    case TR_EVENT_MESSAGE: print_line("message from", event->member, event->data, event->data_size); break;
    case TR_EVENT_STATE: print_line("state of", event->member, event->data, event->data_size); break;
    case TR_EVENT_REPLY:
    case TR_EVENT_LEFT:
    case TR_EVENT_CLOSED:
        if (!*event->reason) break;
        if (strcmp(event->reason, "left") == 0) return 0;
        (void)fprintf(stderr, "%s: %s\n", event->reason, event->detail);
        return 1;
    default: break;
    }
    return -1;
}

int main(int argc, char **argv) {
    long seconds = argc > 4 ? strtol(argv[4], NULL, 10) : 10;
    if (argc < 3 || argc > 5 || seconds < 1 || seconds > 86400) {
        (void)fputs("usage: hello ADDRESS ROOM [NAME [SECONDS]]\n", stderr);
        return 2;
    }
    tr_config config;
    TR_INIT(config);
    config.name = argc > 3 ? argv[3] : "c";
    tr_client *client;
    int result = tr_connect(argv[1], &config, &client);
    if (result == TR_OK) result = tr_join(client, argv[2]);
    if (result < 0) {
        (void)fprintf(stderr, "%s: %s\n", argv[1], tr_result_name(result));
        tr_destroy(client);
        return 1;
    }
    int status = -1;
    for (long frame = 0; status < 0; wait_for_next_frame()) {
        for (const tr_event *event; status < 0 && (event = tr_poll(client));) status = handle(client, event);
        if (!tr_get_room(client)) continue;
        if (frame % FRAME_RATE == 0) {
            char counter[32];
            int size = snprintf(counter, sizeof counter, "second %ld", frame / FRAME_RATE);
            tr_set_state(client, COUNTER_KEY, counter, (size_t)size);
        }
        if (++frame == seconds * FRAME_RATE) tr_close(client);
        tr_flush(client);
    }
    tr_destroy(client);
    return status;
}
