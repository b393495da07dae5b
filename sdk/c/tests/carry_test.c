/* Carrying on in virtual time. The transcript with seats brings the client into a room; the rest is written here. */
#include "msgpack.h"
#include "transcript.h"

#define KEY "0123456789abcdef0123456789abcdef"
#define OWN_KEY_TEXT "BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBA"
#define RECEIVE(r, flags, plaintext) receive(r, flags, reader_of((const uint8_t *)(plaintext), sizeof(plaintext) - 1))
#define TELL(r, message) tri_dispatch(&(r)->session, reader_of((const uint8_t *)(message), sizeof(message) - 1))

/* Keys of MessagePack maps. */
#define OP "\xa2op"
#define PASS "\xa4pass"
#define ATTEMPT "\xa7" "attempt"
#define SINCE "\xa5since"
#define JOINED_WITH_PASS "\x84" OP "\xa6joined\xa6member\x02\xa4info\x81\xa9tick_rate\x3c" PASS "\xa5" "first"

static void receive(replay *r, uint8_t flags, tri_reader plaintext) {
    if (r->session.phase == PHASE_LIVE) tri_inbound_packet(&r->session, flags, r->session.received.next, plaintext);
    tri_session_flush(&r->session);
}

static void receive_moved(replay *r, const char *pass, const char *address, const char *key) {
    uint8_t frame[MAX_DATAGRAM];
    tri_writer w = writer_of(frame, sizeof frame);
    write_u8(&w, FRAME_LAST | KIND_SIGNAL);
    write_u8(&w, SIGNAL_MOVED);
    tri_pack(&w, PACK_MAP, 3);
    tri_pack_text(&w, "pass");
    tri_pack_text(&w, pass);
    tri_pack_text(&w, "address");
    tri_pack_text(&w, address);
    tri_pack_text(&w, "relay_key");
    tri_pack(&w, PACK_BINARY, strlen(key));
    write_bytes(&w, key, strlen(key));
    receive(r, 0, reader_of(frame, w.size));
}

static void receive_close(replay *r, const char *reason) {
    uint8_t frame[MAX_DATAGRAM];
    tri_writer w = writer_of(frame, sizeof frame);
    write_u8(&w, FRAME_LAST | KIND_SIGNAL);
    write_u8(&w, SIGNAL_CLOSE);
    write_u8(&w, (unsigned)strlen(reason));
    write_bytes(&w, reason, strlen(reason));
    receive(r, 0, reader_of(frame, w.size));
}

static void receive_reset(replay *r) {
    uint8_t datagram[1 + sizeof r->session.keys.reset_token] = {TYPE_RESET};
    memcpy(datagram + 1, r->session.keys.reset_token, sizeof datagram - 1);
    tri_session_receive(&r->session, datagram, sizeof datagram);
    tri_session_flush(&r->session);
}

static void acknowledge_all(replay *r) {
    uint8_t ack[8];
    tri_writer w = writer_of(ack, sizeof ack);
    write_le(&w, r->session.flight.next_packet - 1, 2);
    write_u8(&w, 0);
    write_varint(&w, r->session.flight.next_packet << 1);
    receive(r, FLAG_ACK, reader_of(ack, w.size));
}

static void send_text(replay *r, const char *text) {
    CHECK(tri_outbox_send(&r->session, TR_ORDERED, 0, (tri_binary){text, strlen(text)}, &(tr_send_options){0}) == TR_OK);
    tri_session_flush(&r->session);
}

/* Returns a client whose join is not answered yet. */
static replay *connect_to(const char *addresses) {
    replay *r = replay_begin(0);
    tri_session *s = &r->session;
    replay_receive(r, golden_find("welcome"));
    s->rejoin.enabled = false;
    s->address_count = tri_address_parse_list(addresses, s->addresses);
    s->target = s->origin = s->addresses[0];
    replay_receive_packet(r, 0);
    return r;
}

static replay *enter_room(const char *addresses) {
    replay *r = connect_to(addresses);
    replay_receive_packet(r, 1);
    TELL(r, JOINED_WITH_PASS);
    replay_read_events(r);
    acknowledge_all(r);
    return r;
}

/* Checks where the client dials, and returns its first packet there. */
static const sent_packet *reach(replay *r, const char *host) {
    check_text(r->session.target.host, host);
    replay_dial(r);
    replay_welcome(r, OWN_FEATURES);
    return &r->packets[0];
}

static void end_with(replay *r, const char *last_event) {
    check_text(replay_next_event(r), last_event);
    replay_end(r);
}

static void test_a_restart_is_only_a_pause(void) {
    replay *r = enter_room("a");
    send_text(r, "kept");
    acknowledge_all(r);
    send_text(r, "under way");
    size_t sent_before = r->sent_count;
    receive_moved(r, "second", "", "");
    send_text(r, "meanwhile");
    CHECK(r->sent_count == sent_before);

    const sent_packet *first = reach(r, "a");
    CHECK(first->flags == (FLAG_CARRYING | FLAG_PROMPT) && first->plaintext[0] == KIND_SIGNAL);
    CHECK(packet_holds(first, "\x06\x82" PASS "\xa6second" ATTEMPT "\x01"));
    CHECK(packet_holds(first, "under way") && packet_holds(first, "meanwhile"));
    CHECK(!packet_holds(first, "kept") && !packet_holds(first, "connect"));
    replay_wait(r, 200 * MILLISECOND);
    CHECK(packet_holds(replay_latest_packet(r), "second") && (replay_latest_packet(r)->flags & FLAG_CARRYING));

    acknowledge_all(r);
    CHECK(r->session.carry.count == 1 && r->session.flight.unit_bytes == 0);
    replay_wait(r, SECOND);
    CHECK(!packet_holds(replay_latest_packet(r), "second") && !(replay_latest_packet(r)->flags & FLAG_CARRYING));
    end_with(r, "nothing");
}

/* These units are numbered well above those of the transcript. */
static void test_units_go_on_and_new_packets_rank_higher(void) {
    replay *r = enter_room("a");
    RECEIVE(r, 0, "\xc4\x20\x00" "\x00\x00\x00\x02\x00" "a");
    RECEIVE(r, 0, "\x44" "\x01\x00\x00\x02\x00" "b");
    RECEIVE(r, 0, "\xd4\x22\x00" "\x00\x00\x00\x02\x00" "e"); /* held for the one before */
    receive_moved(r, "second", "", "");
    reach(r, "a");
    RECEIVE(r, 0, "\x44" "\x01\x00\x00\x02\x00" "c");
    RECEIVE(r, 0, "\xc4\x20\x00" "\x00\x00\x00\x02\x00" "a");
    RECEIVE(r, 0, "\xd4\x21\x00" "\x00\x00\x00\x02\x00" "d");
    for (const char *want = "abcde"; *want; want++) CHECK(tri_event_next(&r->session)->data[0] == (uint8_t)*want);
    end_with(r, "nothing");
}

static void test_attempts_are_counted(void) {
    replay *r = enter_room("a");
    receive_reset(r);
    CHECK(packet_holds(reach(r, "a"), "\x82" PASS "\xa5" "first" ATTEMPT "\x01"));
    replay_wait(r, 3 * SECOND);
    CHECK(packet_holds(reach(r, "a"), ATTEMPT "\x02"));
    acknowledge_all(r);
    receive_moved(r, "second", "", "");
    CHECK(packet_holds(reach(r, "a"), ATTEMPT "\x03" SINCE "\x02"));
    acknowledge_all(r);
    TELL(r, JOINED_WITH_PASS);
    receive_reset(r);
    CHECK(packet_holds(reach(r, "a"), "\x82" PASS "\xa5" "first" ATTEMPT "\x01"));
    replay_end(r);
}

static void test_a_late_joined_does_not_repeat_an_attempt(void) {
    replay *r = connect_to("a");
    receive_moved(r, "second", "", "");
    CHECK(packet_holds(reach(r, "a"), ATTEMPT "\x01"));
    acknowledge_all(r);
    TELL(r, JOINED_WITH_PASS);
    receive_reset(r);
    CHECK(packet_holds(reach(r, "a"), ATTEMPT "\x02"));
    replay_end(r);
}

static void test_a_rejection_acknowledges_nothing(void) {
    replay *r = enter_room("a");
    send_text(r, "precious");
    receive_moved(r, "second", "", "");
    reach(r, "a");
    RECEIVE(r, FLAG_ACK, "\x00\x00\x00\x02" "\x46\x05\x09try_again");
    CHECK(packet_holds(reach(r, "a"), "precious") && r->session.carry.count == 0);
    end_with(r, "nothing");
}

static void test_passing_closes_and_refusals_are_retried(void) {
    static const char *const reasons[] = {"try_again", "shutdown", "relay_full", "address_limit", "timeout"};
    replay *r = enter_room("a");
    receive_moved(r, "second", "", "");
    for (size_t i = 0; i < COUNT(reasons); i++) {
        reach(r, "a");
        receive_close(r, reasons[i]);
        CHECK(r->session.carry.pause >= 100 * MILLISECOND && r->session.carry.pause <= 200 * MILLISECOND);
    }
    replay_dial(r);
    uint8_t refusal[1 + 16 + 4 + 1] = {TYPE_REFUSAL};
    memcpy(refusal + 1, r->sent + 5, 16);
    tri_session_receive(&r->session, refusal, sizeof refusal);
    replay_wait(r, 250 * MILLISECOND);
    reach(r, "a");
    receive_close(r, "seat_not_found");
    check_text(r->session.detail, "seat_not_found");
    end_with(r, "closed shutdown");
}

static void test_a_relay_without_the_feature_ends_it(void) {
    replay *r = enter_room("a");
    receive_reset(r);
    replay_dial(r);
    size_t sent_before = r->sent_count;
    replay_welcome(r, FEATURE_SEATS);
    CHECK(r->sent_count == sent_before);
    end_with(r, "closed reset");
}

static void test_without_a_pass_a_reset_ends_it(void) {
    replay *r = enter_room("a,b");
    TELL(r, "\x81" OP "\xa4left");
    replay_read_events(r);
    replay_wait(r, 4 * SECOND);
    receive_reset(r);
    end_with(r, "closed reset");
}

static void test_the_room_is_tried_between_the_other_addresses(void) {
    static const char *const hosts[] = {"node", "a", "node", "b", "node", "a"};
    replay *r = enter_room("tickrelay://" OWN_KEY_TEXT "@a,b");
    const tri_session *s = &r->session;
    receive_moved(r, "second", "node:1", KEY);
    for (size_t i = 0; i < COUNT(hosts); i++) {
        check_text(s->target.host, hosts[i]);
        CHECK(s->target.pinned == (*hosts[i] != 'b'));
        CHECK((memcmp(s->target.pin, KEY, KEY_SIZE) == 0) == (*hosts[i] == 'n'));
        replay_dial(r);
        tri_carry_unanswered(&r->session);
    }
    end_with(r, "nothing");
}

static void test_the_users_pin_holds_without_a_key(void) {
    replay *r = enter_room("tickrelay://" OWN_KEY_TEXT "@a");
    receive_moved(r, "second", "node:1", "");
    replay_dial(r);
    tri_keys impostor = {.features = OWN_FEATURES};
    tri_session_welcomed(&r->session, &impostor);
    CHECK(r->session.phase == PHASE_HANDSHAKE && r->session.keys.features == FEATURE_SEATS);
    replay_wait(r, 250 * MILLISECOND);
    reach(r, "a");
    end_with(r, "nothing");
}

static void test_endless_moves_are_slowed_and_given_up(void) {
    replay *r = enter_room("a");
    tri_time began = r->session.now;
    receive_moved(r, "second", "b", "");
    for (int answers = 1; r->session.phase == PHASE_INTERRUPTED; answers++) {
        reach(r, "b");
        receive_moved(r, "second", "b", "");
        CHECK(r->session.carry.pause == (answers > 4 ? 250 * MILLISECOND : 0));
    }
    CHECK(r->session.now - began == r->session.limits.timeout_ms * MILLISECOND);
    end_with(r, "closed shutdown");
}

static void test_silence_leads_only_to_other_addresses(void) {
    replay *r = enter_room("a");
    replay_wait(r, 10 * SECOND);
    CHECK(r->session.phase == PHASE_LIVE);
    replay_end(r);

    r = enter_room("a,b");
    tri_session_paused(&r->session, 10 * SECOND);
    replay_wait(r, 13 * SECOND - 1);
    CHECK(r->session.phase == PHASE_LIVE);
    replay_wait(r, 1);
    reach(r, "b");
    replay_wait(r, 3 * SECOND);
    reach(r, "a");
    receive_close(r, "seat_not_found");
    end_with(r, "closed timeout");
}

static void test_a_rejoin_follows(bool moved, tri_time after) {
    replay *r = enter_room("a");
    r->session.rejoin.enabled = true;
    if (moved) receive_moved(r, "second", "", "");
    else receive_reset(r);
    replay_dial(r);
    replay_wait(r, after - SECOND);
    replay_welcome(r, OWN_FEATURES);
    replay_wait(r, SECOND - 1);
    CHECK(!tri_rejoin_is_due(&r->session));
    replay_wait(r, 1);
    CHECK(tri_rejoin_is_due(&r->session));
    check_text(r->session.reason, moved ? "shutdown" : "reset");
    replay_end(r);
}

static void test_a_close_waits_for_the_new_session(void) {
    replay *r = enter_room("a");
    receive_moved(r, "second", "", "");
    send_text(r, "last words");
    tri_session_close(&r->session);
    CHECK(packet_holds(reach(r, "a"), "last words"));
    acknowledge_all(r);
    CHECK(packet_holds(replay_latest_packet(r), "left"));
    end_with(r, "closed left");

    r = enter_room("a");
    send_text(r, "last words");
    tri_session_close(&r->session);
    receive_moved(r, "second", "", "");
    size_t sent_before = r->sent_count;
    replay_wait(r, 1500 * MILLISECOND);
    CHECK(r->sent_count == sent_before);
    end_with(r, "closed timeout");
}

static void test_limits_change_but_reassembly_never_shrinks(void) {
    replay *r = enter_room("a");
    uint32_t reassembly = r->session.limits.reassembly;
    TELL(r, "\x82" OP "\xaa" "carried_on\xa6limits\x82\xa8reliable\x05\xaareassembly\x05");
    CHECK(r->session.limits.reassembly == reassembly);
    CHECK(tri_outbox_send(&r->session, TR_ORDERED, 0, (tri_binary){"123456", 6}, &(tr_send_options){0}) == TR_ERROR_MESSAGE_TOO_LARGE);
    end_with(r, "nothing");
}

static void answer_ping(replay *r, uint64_t room_time) {
    uint8_t frame[32];
    tri_writer w = writer_of(frame, sizeof frame);
    write_u8(&w, FRAME_LAST | KIND_SIGNAL);
    write_u8(&w, SIGNAL_PONG);
    write_le(&w, r->session.timing.token, 4);
    write_varint(&w, 0);
    write_varint(&w, room_time);
    receive(r, 0, reader_of(frame, w.size));
}

static uint64_t room_time(replay *r) {
    tr_clock clock;
    tri_timing_read(&r->session, &clock);
    return clock.time_us;
}

static void test_the_clock_runs_on_until_a_new_sample(void) {
    replay *r = enter_room("a");
    replay_wait(r, SECOND);
    answer_ping(r, 10 * SECOND);
    receive_moved(r, "second", "", "");
    reach(r, "a");
    replay_wait(r, 100 * MILLISECOND);
    CHECK(room_time(r) == 10100 * MILLISECOND);
    answer_ping(r, 20 * SECOND); /* with a longer round trip than the old sample's */
    CHECK(room_time(r) == 20050 * MILLISECOND);
    replay_end(r);
}

static void test_a_deadline_counts_from_its_reading(void) {
    replay *r = enter_room("a");
    TELL(r, "\x82" OP "\xa6notice\xab" "deadline_ms\xcd\x13\x88");
    TELL(r, "\x82" OP "\xa6notice\xab" "deadline_ms\x05");
    TELL(r, "\x81" OP "\xa6notice");
    replay_wait(r, SECOND);
    CHECK(tri_event_next(&r->session)->deadline_ms == 4000);
    CHECK(tri_event_next(&r->session)->deadline_ms == 1);
    CHECK(tri_event_next(&r->session)->deadline_ms == 0);
    replay_end(r);
}

static void test_hellos_are_jittered(void) {
    replay *r = replay_begin(0);
    tri_time shortest = SECOND;
    tri_time longest = 0;
    for (int i = 0; i < 20; i++) {
        tri_time began = r->session.now;
        for (size_t sent = r->sent_count; r->sent_count == sent;) replay_wait(r, MILLISECOND);
        shortest = MIN(shortest, r->session.now - began);
        longest = MAX(longest, r->session.now - began);
    }
    CHECK(shortest >= 150 * MILLISECOND && longest <= 250 * MILLISECOND && longest - shortest > 50 * MILLISECOND);
    replay_end(r);
}

static void test_malformed(const char *pass, const char *address, const char *key) {
    replay *r = enter_room("a");
    receive_moved(r, pass, address, key);
    end_with(r, "closed protocol_error");
}

static void test_no_memory_for_a_moved(void) {
    replay *r = enter_room("a");
    r->failing = r->allocations + 1;
    receive_moved(r, "second", "", "");
    end_with(r, "closed out_of_memory");
}

int main(void) {
    golden_use(GOLDEN_SEATS);
    test_a_restart_is_only_a_pause();
    test_units_go_on_and_new_packets_rank_higher();
    test_attempts_are_counted();
    test_a_late_joined_does_not_repeat_an_attempt();
    test_a_rejection_acknowledges_nothing();
    test_passing_closes_and_refusals_are_retried();
    test_a_relay_without_the_feature_ends_it();
    test_without_a_pass_a_reset_ends_it();
    test_the_room_is_tried_between_the_other_addresses();
    test_the_users_pin_holds_without_a_key();
    test_endless_moves_are_slowed_and_given_up();
    test_silence_leads_only_to_other_addresses();
    test_a_rejoin_follows(false, 5 * SECOND);
    test_a_rejoin_follows(true, 30 * SECOND);
    test_a_close_waits_for_the_new_session();
    test_limits_change_but_reassembly_never_shrinks();
    test_the_clock_runs_on_until_a_new_sample();
    test_a_deadline_counts_from_its_reading();
    test_hellos_are_jittered();
    test_malformed(KEY KEY KEY KEY "!", "", "");
    test_malformed("second", "a:b", "");
    test_malformed("second", "a", "short");
    test_no_memory_for_a_moved();
    puts("ok");
    return 0;
}
