#include "transcript.h"

#include <sodium.h>

bool line_is(const golden_line *line, const char *kind) { return strcmp(line->kind, kind) == 0; }

static size_t read_hex(const char **text, uint8_t *bytes) {
    size_t size = 0;
    *text += **text == ' ';
    return sodium_hex2bin(bytes, MAX_DATAGRAM, *text, strlen(*text), NULL, &size, text) == 0 ? size : 0;
}

const golden_line *golden_lines(void) {
    static golden_line lines[128];
    if (*lines->kind) return lines;
    FILE *file = fopen(GOLDEN_PATH, "r");
    CHECK(file && sodium_init() >= 0);
    char row[sizeof lines->rest];
    for (golden_line *line = lines; fgets(row, sizeof row, file);) {
        if (*row == '#' || sscanf(row, "%15s %5999[^\r\n]", line->kind, line->rest) != 2) continue;
        const char *text = line->rest;
        if (line_is(line, "up") || line_is(line, "down")) {
            line->number = strtoull(text, NULL, 10);
            text += strcspn(text, " ");
            line->plaintext_size = read_hex(&text, line->plaintext);
        }
        line->size = read_hex(&text, line->bytes);
        line++;
        CHECK(line < lines + COUNT(lines));
    }
    (void)fclose(file);
    return lines;
}

const golden_line *golden_find(const char *kind) {
    const golden_line *line = golden_lines();
    for (; !line_is(line, kind); line++) CHECK(*line->kind);
    return line;
}

static void *allocate(void *context, size_t size) {
    replay *r = context;
    return ++r->allocations == r->failing ? NULL : malloc(size);
}

static void release(void *context, void *memory) {
    (void)context;
    free(memory);
}

static void transmit(void *context, const uint8_t *datagram, size_t size) {
    replay *r = context;
    CHECK(size <= MAX_DATAGRAM);
    memcpy(r->sent, datagram, size);
    r->sent_size = size;
}

replay *replay_begin(size_t failing) {
    const golden_line *secret = golden_find("client_secret");
    replay *r = calloc(1, sizeof *r);
    if (!r) abort();
    tri_session *s = &r->session;
    r->failing = failing;
    s->now = SECOND;
    s->transmit = transmit;
    s->context = r;
    int result = tri_session_init(s, &(tr_config){.allocate = allocate, .release = release, .allocator_context = r});
    if (result == TR_OK) result = tri_request(s, &(tri_ask){.op = "join", .room = "golden"}, ROLE_JOIN);
    if (result < 0) tri_end(s, tr_result_name(result), "");
    else tri_session_begin(s, secret->bytes);
    tri_session_flush(s);
    return r;
}

void replay_receive(replay *r, const golden_line *line) {
    uint8_t datagram[MAX_DATAGRAM];
    memcpy(datagram, line->bytes, line->size);
    r->session.now += MILLISECOND;
    tri_session_receive(&r->session, datagram, line->size);
    tri_session_flush(&r->session);
}

void replay_send(replay *r) {
    static const uint8_t zeros[1500];
    for (uint32_t mode = TR_UNRELIABLE; mode <= TR_ORDERED; mode++)
        tri_outbox_send(&r->session, mode, 2, (tri_binary){zeros, mode % 2 ? sizeof zeros : 9}, &(tr_send_options){0});
    tri_outbox_write(&r->session, state_id(2, 1), (tri_binary){zeros, 9}, NULL);
    tri_timing_echo(&r->session, 100);
    tri_session_flush(&r->session);
}

void replay_end(replay *r) {
    tri_session_free(&r->session);
    free(r);
}
