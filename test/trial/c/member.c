/* The trial's member on the C client. It plays by ../rules.go, takes orders on standard input, and
 * reports on standard output in the lines of ../event.go. It is also built with the first release's
 * library, so it uses nothing newer. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <tickrelay.h>
#include <time.h>
#include <unistd.h>

enum { TICK_US = 50000, TICKS_PER_MESSAGE = 5, POLL_MS = 2, PAYLOAD = 32, CONNECT_TIMEOUT_MS = 20000 };

static const char *const event_names[] = {
    [TR_EVENT_MESSAGE] = "message",
    [TR_EVENT_STATE] = "state",
    [TR_EVENT_STATE_REMOVED] = "state_removed",
    [TR_EVENT_JOINED] = "joined",
    [TR_EVENT_SYNCED] = "synced",
    [TR_EVENT_LEFT] = "left",
    [TR_EVENT_MEMBER_JOINED] = "member_joined",
    [TR_EVENT_MEMBER_LEFT] = "member_left",
    [TR_EVENT_MEMBER_AWAY] = "member_away",
    [TR_EVENT_MEMBER_BACK] = "member_back",
    [TR_EVENT_HOST_CHANGED] = "host_changed",
    [TR_EVENT_NOTICE] = "notice",
    [TR_EVENT_CLOSED] = "closed",
};

typedef struct member {
    tr_client *client;
    uint32_t self;
    int64_t writes, sent;
    int64_t next_frame; /* 0 unless it is playing */
} member;

static int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void report(const char *kind, uint32_t from, uint32_t origin, uint32_t key, const char *text) {
    printf("%" PRId64 " %s %" PRIu32 " %" PRIu32 " %" PRIu32 " %s\n", now_us(), kind, from, origin, key, text);
}

static void expect(int result) {
    if (result < 0) report("refused", 0, 0, 0, tr_result_name(result));
}

static void send_numbered(member *m) {
    char text[PAYLOAD + 1];
    (void)snprintf(text, sizeof text, "%032" PRId64, ++m->sent);
    report("sent", 0, 0, 0, "");
    expect(tr_send(m->client, TR_ORDERED, 0, text, PAYLOAD));
}

static void play_frame(member *m) {
    char text[2 * PAYLOAD];
    (void)snprintf(text, sizeof text, "%015" PRId64 ":%016" PRId64, ++m->writes, now_us());
    report("wrote", 0, m->self, 0, text);
    expect(tr_set_state(m->client, 0, text, PAYLOAD));
    if (m->writes % TICKS_PER_MESSAGE == 0) send_numbered(m);
    m->next_frame += TICK_US;
}

static void handle(member *m, const tr_event *e) {
    if (e->type >= sizeof event_names / sizeof *event_names || !event_names[e->type]) return;
    const char *name = event_names[e->type];
    if (e->type == TR_EVENT_MESSAGE) {
        report(name, e->member, 0, e->channel, (const char *)e->data);
    } else if (e->type == TR_EVENT_STATE || e->type == TR_EVENT_STATE_REMOVED) {
        report(name, e->member, e->origin, e->key, e->type == TR_EVENT_STATE ? (const char *)e->data : "");
    } else {
        report(name, e->member, e->host, 0, e->reason);
    }
    if (e->type == TR_EVENT_JOINED) m->self = e->member;
    if (e->type == TR_EVENT_NOTICE && strcmp(e->reason, "draining") == 0) send_numbered(m);
}

/* Waits a moment for an order, and returns 0 at the end of input. */
static int take_order(member *m) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    char order[sizeof "play"]; /* both orders are this long, with the newline */
    if (poll(&input, 1, POLL_MS) <= 0) return 1;
    if (read(STDIN_FILENO, order, sizeof order) != sizeof order) return 0;
    m->next_frame = memcmp(order, "play\n", sizeof order) == 0 ? now_us() : 0;
    if (!m->next_frame) report("stopped", 0, 0, 0, "");
    return 1;
}

int main(int argc, char **argv) {
    member m = {0};
    tr_config config;
    TR_INIT(config);
    config.connect_timeout_ms = CONNECT_TIMEOUT_MS;
    if (argc != 2 || tr_connect(argv[1], &config, &m.client) != TR_OK) {
        (void)fputs("usage: member HOST:PORT\n", stderr);
        return 2;
    }
    expect(tr_join(m.client, "trial"));
    while (take_order(&m) && fflush(stdout) == 0) {
        for (const tr_event *e; (e = tr_poll(m.client));) handle(&m, e);
        if (m.next_frame && now_us() >= m.next_frame) play_frame(&m);
        tr_flush(m.client);
    }
    tr_destroy(m.client);
    return 0;
}
