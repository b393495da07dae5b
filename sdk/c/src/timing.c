#include "session.h"

#define ECHO_TIMEOUT (2 * SECOND)
#define MOST_ROOM_TIME ((uint64_t)1 << 54) /* 570 years, and no overflow when multiplied by a tick rate */

enum { PING_SIZE = 5, PING_OVERHEAD = UP_HEADER + 1 + TAG_SIZE };

static void send_ping(tri_session *s, tri_ping *ping) {
    uint8_t body[MAX_ENTRY] = {SIGNAL_PING};
    ping->token = ++s->timing.token;
    ping->at = s->now;
    ping->open = ping->sent = true;
    tri_writer token = writer_of(body + 1, 4);
    write_le(&token, ping->token, 4);
    size_t size = MIN(MAX(ping->size, PING_OVERHEAD + PING_SIZE) - PING_OVERHEAD, sizeof body);
    tri_draft_signal(s, body, size, ping->request != 0);
}

void tri_timing_flush(tri_session *s) {
    tri_timing *t = &s->timing;
    if (s->now >= t->next_at) {
        send_ping(s, &t->pings[t->token % COUNT(t->pings)]);
        t->next_at = s->now + MIN(250 * MILLISECOND + s->flight.rtt, SECOND);
    }
    for (tri_ping *echo = t->echoes; echo < t->echoes + COUNT(t->echoes); echo++) {
        if (echo->open && !echo->sent) send_ping(s, echo);
        if (!echo->open || s->now - echo->at < ECHO_TIMEOUT) continue;
        echo->open = false;
        tri_event_add_reply(s, (uint32_t)echo->request, "timeout", 0);
    }
}

int32_t tri_timing_echo(tri_session *s, uint32_t size) {
    if (size > MAX_DATAGRAM) return TR_ERROR_MESSAGE_TOO_LARGE;
    if (tri_session_is_closing(s)) return TR_ERROR_CLOSED;
    for (tri_ping *echo = s->timing.echoes; echo < s->timing.echoes + COUNT(s->timing.echoes); echo++) {
        if (echo->open) continue;
        *echo = (tri_ping){.size = size, .request = (int32_t)tri_request_id(s), .open = true};
        return echo->request;
    }
    return TR_ERROR_QUEUE_FULL;
}

void tri_timing_fail_echoes(tri_session *s, const char *reason) {
    for (tri_ping *echo = s->timing.echoes; echo < s->timing.echoes + COUNT(s->timing.echoes); echo++) {
        if (echo->open) tri_event_add_reply(s, (uint32_t)echo->request, reason, 0);
        echo->open = false;
    }
}

static tri_ping *close_ping(tri_ping *pings, size_t count, uint32_t token) {
    for (tri_ping *ping = pings; ping < pings + count; ping++) {
        if (!ping->open || !ping->sent || ping->token != token) continue;
        ping->open = false;
        return ping;
    }
    return NULL;
}

static void take_sample(tri_timing *t, tri_time rtt, tri_time offset) {
    if (t->samples_are_old) t->sample_count = 0;
    t->samples_are_old = false;
    size_t at = t->sample_count++ % COUNT(t->samples);
    t->samples[at].rtt = rtt;
    t->samples[at].offset = offset;
    for (size_t i = 0; i < MIN(t->sample_count, COUNT(t->samples)); i++)
        if (t->samples[i].rtt < t->samples[at].rtt) at = i;
    t->offset = t->samples[at].offset;
}

void tri_timing_pong(tri_session *s, tri_reader payload, bool current) {
    tri_timing *t = &s->timing;
    uint32_t token = (uint32_t)read_le(&payload, 4);
    tri_time held = (tri_time)read_varint(&payload, MOST_ROOM_TIME);
    tri_time room_time = (tri_time)read_varint(&payload, MOST_ROOM_TIME);
    if (payload.failed) {
        tri_malformed(s, "pong");
        return;
    }
    const tri_ping *ping = close_ping(t->pings, COUNT(t->pings), token);
    if (!ping) ping = close_ping(t->echoes, COUNT(t->echoes), token);
    if (!ping) return;
    tri_time rtt = MAX(s->now - ping->at - held, 1);
    if (ping->request) tri_event_add_reply(s, (uint32_t)ping->request, "", rtt);
    else if (t->next_at > s->now) t->next_at = MAX(t->next_at, ping->at + SECOND);
    if (current && room_time && s->mirror.self && s->timely) take_sample(t, rtt, room_time + rtt / 2 - s->now);
}

void tri_timing_joined(tri_session *s, uint64_t room_time) {
    s->timing.sample_count = 0;
    s->timing.latest = 0;
    s->timing.offset = (tri_time)MIN(room_time, MOST_ROOM_TIME) + s->flight.rtt / 2 - s->now;
}

void tri_timing_renew(tri_session *s) {
    s->timing.samples_are_old = true;
    for (size_t i = 0; i < COUNT(s->timing.echoes); i++) s->timing.echoes[i].sent = false;
}

void tri_timing_read(tri_session *s, tr_clock *clock) {
    TR_INIT(*clock);
    if (!s->mirror.self) return;
    tri_time rate = s->mirror.tick_rate;
    tri_time time = s->timing.latest = MAX(s->timing.latest, s->now + s->timing.offset);
    tri_time arrival = time + s->flight.rtt / 2 + 2 * s->flight.deviation + MILLISECOND;
    tri_time tick = arrival * rate / SECOND + 1;
    clock->tick_rate = s->mirror.tick_rate;
    clock->time_us = (uint64_t)time;
    clock->tick = (uint64_t)(time * rate / SECOND);
    clock->next_send_tick = (uint64_t)tick;
    clock->next_send_us = (uint64_t)(tick * SECOND / rate - arrival);
}
