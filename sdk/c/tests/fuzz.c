/* A libFuzzer target behind the encryption. An input is the transcript whose handshake it follows, the number of
 * an allocation that fails (0 for none), and then packets: flags, a step in the packet number, a u16 length, and the plaintext.
 * With TICKRELAY_SEEDS set to a directory, it first writes the golden packets there as a corpus. */
#include "describe.h"
#include "transcript.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The flags that mean nothing behind the encryption steer the game, the clock and the relay. */
enum { STEER_SLOW = 1, STEER_SEND = 2, STEER_UNREAD = 4, STEER_SILENCE = 8, STEER_ANSWER = 0x40 };

static void write_steering(FILE *file, uint8_t flags) {
    const uint8_t empty_packet[] = {flags, 1, 0, 0};
    CHECK(fwrite(empty_packet, sizeof empty_packet, 1, file));
}

static void write_packets(FILE *file, const golden_line *last) {
    for (const golden_line *line = golden_lines(); line <= last; line++) {
        if (!line_is(line, "down")) continue;
        const uint8_t head[] = {(uint8_t)(line->bytes[0] & ~STEER_ANSWER), 1, (uint8_t)line->plaintext_size, (uint8_t)(line->plaintext_size >> 8)};
        CHECK(fwrite(head, sizeof head, 1, file) && fwrite(line->plaintext, line->plaintext_size, 1, file));
    }
}

static void write_frames(FILE *file, uint8_t flags, const char *frames) {
    const uint8_t head[] = {flags, 0, (uint8_t)strlen(frames), 0};
    CHECK(fwrite(head, sizeof head, 1, file) && fputs(frames, file) >= 0);
}

/* A restart, a relay that is not ready, a move, and then one that accepts the client. */
static void write_carrying_on(FILE *file) {
    write_frames(file, STEER_SEND, "\x46\x07\x81\xa4" "pass\xa1p");
    write_frames(file, 0, "\x46\x05\x09try_again");
    write_frames(file, 0, "\x46\x07\x83\xa4" "pass\xa1q\xa7" "address\xa3" "b:1\xa9relay_key\xc4\x20" "0123456789abcdef0123456789abcdef");
    write_steering(file, STEER_SEND);
}

/* After one silence the client that rejoins gets its seat back, and after another it is refused. */
static void write_seed(const char *directory, int transcript, const golden_line *last) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/golden-%d-%u", directory, transcript, (unsigned)last->number);
    FILE *file = fopen(path, "wb");
    CHECK(file && fputc(transcript, file) == transcript && fputc(0, file) == 0);
    write_packets(file, last);
    write_steering(file, STEER_SEND | STEER_ANSWER);
    write_carrying_on(file);
    write_steering(file, STEER_SILENCE);
    write_packets(file, last);
    write_steering(file, STEER_SILENCE);
    write_packets(file, golden_find("down"));
    write_steering(file, STEER_ANSWER);
    CHECK(fclose(file) == 0);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    const char *directory = getenv("TICKRELAY_SEEDS");
    (void)argc;
    (void)argv;
    for (int transcript = 0; directory && transcript < GOLDEN_FILES; transcript++) {
        golden_use((enum golden_file)transcript);
        for (const golden_line *line = golden_lines(); *line->kind; line++)
            if (line_is(line, "down")) write_seed(directory, transcript, line);
    }
    return 0;
}

static void answer_oldest(replay *r) {
    const tri_item *oldest = r->session.requests.asked.first;
    if (oldest) replay_reply(r, oldest->request, oldest->role == ROLE_JOIN ? "seat_not_found" : "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tri_reader input = reader_of(data, size);
    golden_use(read_u8(&input) % GOLDEN_FILES);
    replay *r = replay_begin(read_u8(&input));
    tri_session *s = &r->session;
    s->address_count = tri_address_parse_list("a,b", s->addresses);
    s->target = s->origin = s->addresses[0];
    replay_receive(r, golden_find("welcome"));
    for (uint64_t number = 0; input.left && s->phase == PHASE_LIVE;) {
        uint8_t flags = read_u8(&input);
        int step = read_u8(&input);
        size_t length = read_u16(&input);
        tri_reader plaintext = read_part(&input, MIN(MIN(length, input.left), MAX_DATAGRAM - DOWN_HEADER - TAG_SIZE));
        if (plaintext.failed) break;
        s->now += (flags & STEER_SLOW ? 600 : 5) * MILLISECOND;
        if (flags & STEER_SEND) replay_send(r);
        if (s->phase == PHASE_LIVE) tri_inbound_packet(s, flags, number, plaintext);
        if (flags & STEER_ANSWER) answer_oldest(r);
        if (flags & STEER_SILENCE) s->now += s->rejoin.silence;
        tri_session_flush(s);
        if (s->phase == PHASE_REDIRECTED) tri_session_restart(s);
        bool reads = !(flags & STEER_UNREAD) && !tri_rejoin_is_due(s);
        for (const tr_event *event; reads && (event = tri_event_next(s));) describe_event(event);
        number = step < 0xf0 ? s->received.next + (uint64_t)step : number - MIN(number, (uint64_t)(0x100 - step));
        if (s->phase == PHASE_INTERRUPTED) {
            replay_dial(r);
            replay_welcome(r, OWN_FEATURES);
            number = 0;
        }
        if (tri_rejoin_is_due(s)) {
            replay_redial(r);
            number = 0;
        }
    }
    replay_end(r);
    return 0;
}
