/* TR_AUTO_REJOIN in virtual time, against the transcript with seats. */
#include "transcript.h"

static void accept_connect(replay *r) { replay_receive_packet(r, 0); }
static void accept_join(replay *r) { replay_receive_packet(r, 1); }

static void refuse_join(replay *r, const char *reason) { replay_reply(r, r->session.rejoin.request, reason); }

static bool has_sent(const replay *r, const char *text) { return packet_holds(replay_latest_packet(r), text); }

static replay *enter_room(size_t failing) {
    replay *r = replay_begin(failing);
    replay_receive(r, golden_find("welcome"));
    accept_connect(r);
    accept_join(r);
    replay_read_events(r);
    return r;
}

/* Returns a client that is connected again, and has asked for its seat. */
static replay *lose_session(const char *reason) {
    replay *r = enter_room(0);
    tri_end(&r->session, reason, "");
    tri_session_flush(&r->session);
    CHECK(has_sent(r, "timeout") && tri_rejoin_is_due(&r->session));
    replay_redial(r);
    accept_connect(r);
    CHECK(has_sent(r, "second-ticket") && !has_sent(r, "sesame"));
    return r;
}

static void test_each_loss_leads_back(void) {
    static const char *const losses[] = {"timeout", "reset", "shutdown", "unreachable", "too_slow"};
    for (size_t i = 0; i < COUNT(losses); i++) {
        replay *r = lose_session(losses[i]);
        accept_join(r);
        check_text(tri_event_next(&r->session)->reason, losses[i]);
        CHECK(tri_event_next(&r->session)->type == TR_EVENT_CONNECTED);
        CHECK(tri_event_next(&r->session)->rejoined);
        CHECK(!tri_event_next(&r->session)); /* the game made no request, and gets no reply */
        replay_end(r);
    }
}

static void test_other_ends_are_final(void) {
    static const char *const ends[] = {"replaced", "kicked", "banned", "room_closed", "try_again"};
    for (size_t i = 0; i < COUNT(ends); i++) {
        replay *r = enter_room(0);
        tri_end(&r->session, ends[i], "");
        CHECK(!tri_rejoin_is_due(&r->session));
        replay_end(r);
    }
}

static void test_a_leave_is_final(void) {
    replay *r = enter_room(0);
    tri_request(&r->session, &(tri_ask){.op = "leave"}, ROLE_LEAVE);
    replay_wait(r, 5 * SECOND);
    CHECK(!tri_rejoin_is_due(&r->session));
    check_text(replay_next_event(r), "closed timeout");
    replay_end(r);
}

static void test_a_close_that_times_out_gives_up_the_seat(void) {
    replay *r = enter_room(0);
    replay_send(r);
    tri_session_close(&r->session);
    replay_wait(r, 2 * SECOND);
    CHECK(has_sent(r, "left") && !tri_rejoin_is_due(&r->session));
    replay_end(r);
}

static void test_a_pause_is_not_silence(void) {
    replay *r = enter_room(0);
    tri_session_paused(&r->session, 10 * SECOND);
    replay_wait(r, 15 * SECOND - 1);
    CHECK(r->session.phase == PHASE_LIVE);
    replay_wait(r, 1);
    CHECK(tri_rejoin_is_due(&r->session));
    replay_end(r);
}

static void test_a_lost_seat_leads_to_the_room(const char *loss, const char *refusal) {
    replay *r = lose_session(loss);
    refuse_join(r, refusal);
    CHECK(has_sent(r, "golden") && has_sent(r, "sesame") && has_sent(r, "seat_timeout_ms") && !has_sent(r, "ticket"));
    refuse_join(r, "room_full");
    CHECK(!tri_rejoin_is_due(&r->session));
    check_text(r->session.reason, "room_full");
    replay_end(r);
}

static void test_passing_refusals_are_retried_for_a_minute(void) {
    static const char *const refusals[] = {"try_again", "draining", "relay_full", "too_many_redirects", "rate_limited"};
    replay *r = lose_session("timeout");
    for (size_t i = 0; i < COUNT(refusals); i++) {
        refuse_join(r, refusals[i]);
        r->session.now += 10 * SECOND;
        CHECK(tri_rejoin_is_due(&r->session));
        replay_redial(r);
        accept_connect(r);
        CHECK(has_sent(r, "second-ticket"));
    }
    refuse_join(r, "try_again");
    r->session.now += 10 * SECOND;
    CHECK(!tri_rejoin_is_due(&r->session));
    check_text(replay_next_event(r), "left timeout -");
    check_text(replay_next_event(r), "connected ann");
    check_text(replay_next_event(r), "closed try_again");
    replay_end(r);
}

/* Returns whether the failing allocation was reached. */
static bool test_failed_allocation(size_t failing) {
    replay *r = enter_room(failing);
    replay_wait(r, 5 * SECOND);
    if (tri_rejoin_is_due(&r->session)) replay_redial(r);
    accept_connect(r);
    refuse_join(r, "seat_not_found");
    replay_read_events(r);
    bool reached = r->allocations >= failing;
    CHECK(r->session.events.closed_read == reached);
    if (reached) check_text(r->session.reason, "out_of_memory");
    replay_end(r);
    return reached;
}

int main(void) {
    golden_use(GOLDEN_SEATS);
    test_each_loss_leads_back();
    test_other_ends_are_final();
    test_a_leave_is_final();
    test_a_close_that_times_out_gives_up_the_seat();
    test_a_pause_is_not_silence();
    test_a_lost_seat_leads_to_the_room("timeout", "seat_not_found");
    test_a_lost_seat_leads_to_the_room("reset", "rate_limited");
    test_passing_refusals_are_retried_for_a_minute();
    size_t failing = 1;
    while (test_failed_allocation(failing)) failing++;
    printf("ok, with each of %u allocations failing\n", (unsigned)failing - 1);
    return 0;
}
