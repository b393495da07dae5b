/* The golden transcript: as it is, with each allocation failing in turn, and with malformed packets. */
#include "describe.h"
#include "transcript.h"

static bool is_from_relay(const golden_line *line) {
    return line_is(line, "refusal") || line_is(line, "retry") || line_is(line, "welcome") || line_is(line, "down") || line_is(line, "reset");
}

static const char *next_event(replay *r) {
    const tr_event *event = tri_event_next(&r->session);
    while (event && event->type == TR_EVENT_REPLY) event = tri_event_next(&r->session);
    return event ? describe_event(event) : "nothing";
}

static void check_text(const char *got, const char *want) {
    if (strcmp(got, want) != 0) (void)fprintf(stderr, "got %.80s, want %.80s\n", got, want);
    CHECK(strcmp(got, want) == 0);
}

static void check_sealing(const replay *r, const golden_line *line) {
    uint8_t datagram[MAX_DATAGRAM];
    memcpy(datagram + UP_HEADER, line->plaintext, line->plaintext_size);
    size_t size = tri_packet_seal(&r->session.keys, line->bytes[0], line->number, datagram, UP_HEADER + line->plaintext_size);
    CHECK(size == line->size && memcmp(datagram, line->bytes, size) == 0);
}

/* Each datagram comes cut short, with a flipped bit, whole, and again. Only the whole one may count. */
static size_t test_transcript(void) {
    replay *r = replay_begin(0);
    for (const golden_line *line = golden_lines(); *line->kind; line++) {
        if (line_is(line, "hello")) CHECK(r->sent_size == line->size && memcmp(r->sent, line->bytes, line->size) == 0);
        if (line_is(line, "event")) check_text(next_event(r), line->rest);
        if (line_is(line, "up")) check_sealing(r, line);
        if (!is_from_relay(line)) continue;
        golden_line damaged = *line;
        damaged.bytes[5] ^= 1;
        replay_receive(r, &damaged);
        for (size_t size = 1; size < line->size && !line_is(line, "refusal"); size += 1 + size / 8) {
            memcpy(damaged.bytes, line->bytes, size);
            tri_session_receive(&r->session, damaged.bytes, size);
        }
        check_text(next_event(r), "nothing");
        replay_receive(r, line);
        replay_receive(r, line);
    }
    char key[KEY_TEXT + 1];
    tri_address_format_key(r->session.keys.relay, key);
    check_text(key, golden_find("relay_key")->rest);
    size_t allocations = r->allocations;
    replay_end(r);
    return allocations;
}

static void test_failed_allocation(size_t failing) {
    replay *r = replay_begin(failing);
    for (const golden_line *line = golden_lines(); *line->kind; line++) {
        if (is_from_relay(line)) replay_receive(r, line);
        while (tri_event_next(&r->session)) continue;
    }
    CHECK(r->session.events.closed_read);
    check_text(r->session.reason, "out_of_memory");
    replay_end(r);
}

static void test_refusal_is_believed_late(void) {
    replay *r = replay_begin(0);
    replay_receive(r, golden_find("refusal"));
    r->session.now += 249 * MILLISECOND;
    tri_session_flush(&r->session);
    check_text(next_event(r), "nothing");
    r->session.now += MILLISECOND;
    tri_session_flush(&r->session);
    check_text(next_event(r), "closed relay_full");
    replay_end(r);
}

static void test_malformed(uint8_t flags, const char *plaintext, size_t size) {
    replay *r = replay_begin(0);
    for (const golden_line *line = golden_lines(); !r->session.mirror.self; line++)
        if (is_from_relay(line)) replay_receive(r, line);
    tri_inbound_packet(&r->session, flags, 9, reader_of((const uint8_t *)plaintext, size));
    check_text(r->session.reason, "protocol_error");
    replay_end(r);
}

#define MALFORMED(flags, plaintext) test_malformed(flags, plaintext, sizeof(plaintext) - 1)

int main(void) {
    size_t allocations = test_transcript();
    CHECK(allocations > 50);
    for (size_t failing = 1; failing <= allocations; failing++) test_failed_allocation(failing);
    test_refusal_is_believed_late();
    MALFORMED(FLAG_ACK, "\x00\x10\x00\x02");                    /* acknowledges a packet never sent */
    MALFORMED(FLAG_ACK, "\x00\x00\x00\x04");                    /* a run below packet 0 */
    MALFORMED(0, "\x03\xff\x00\x00");                           /* a length beyond the packet */
    MALFORMED(0, "\x43\x00\x00\x00\x05\x01");                   /* an entry beyond the frame */
    MALFORMED(0, "\x42\x00\x00\x04\x01\x01\x80\x01");           /* a reserved state flag */
    MALFORMED(0, "\x47\x01");                                   /* an odd extension */
    MALFORMED(0, "\xc3\x00\x20");                               /* a unit beyond the window */
    MALFORMED(0, "\xcb\x06\x00\x00\xff\xff\xff\xff\x0f\x00");   /* a 4 GiB message */
    MALFORMED(0, "\xc1\x06\x00\xdf\xff\xff\xff\xff");           /* a map of 4 billion keys */
    MALFORMED(0, "\xc1\x06\x00\x81\xa1x\xdd\xff\xff\xff\xff");  /* the same under an unknown key */
    printf("ok, with each of %u allocations failing\n", (unsigned)allocations);
    return 0;
}
