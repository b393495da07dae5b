#include "session.h"

/* Bounds what a relay can make a client keep. It is far more than a room's state. */
enum { MAX_BASELINE_BYTES = 64 << 20 };

tri_value *tri_value_new(tri_session *s, uint64_t number, unsigned form, tri_reader baseline, tri_reader bytes) {
    tri_writer w = writer_of(NULL, SIZE_MAX / 2);
    if (!tri_delta_apply(form, baseline, bytes, &w)) return NULL;
    tri_value *value = tri_need(s, sizeof *value + w.size);
    if (!value) return NULL;
    value->number = number;
    value->size = w.size;
    w = writer_of(value->data, value->size);
    tri_delta_apply(form, baseline, bytes, &w);
    return value;
}

tri_value *tri_baselines_decode(tri_session *s, const tri_baselines *known, uint64_t tick, const tri_head *head, tri_reader bytes) {
    if (head->form == FORM_WHOLE) return tri_value_new(s, tick, FORM_WHOLE, bytes, bytes);
    for (size_t i = 0; i < COUNT(known->pair); i++) {
        const tri_value *baseline = known->pair[i];
        if (baseline && baseline->number + head->distance == tick) return tri_value_new(s, tick, head->form, bytes_of(baseline), bytes);
    }
    return NULL;
}

static void replace(tri_session *s, tri_value **slot, tri_value *value) {
    s->mirror.baseline_bytes += (value ? value->size : 0) - (*slot ? (*slot)->size : 0);
    tri_value_replace(s, slot, value);
}

void tri_baselines_keep(tri_session *s, tri_baselines *known, tri_value *value) {
    tri_value **older = &known->pair[0], **newer = &known->pair[1];
    if (s->mirror.baseline_bytes + value->size > MAX_BASELINE_BYTES || (*older && value->number < (*older)->number)) {
        tri_release(&s->allocator, value);
    } else if (*newer && value->number < (*newer)->number) {
        replace(s, older, value);
    } else {
        if (*newer && value->number > (*newer)->number) *known = (tri_baselines){{*newer, *older}};
        replace(s, newer, value);
    }
}

void tri_baselines_drop(tri_session *s, tri_baselines *known) {
    for (size_t i = 0; i < COUNT(known->pair); i++) replace(s, &known->pair[i], NULL);
}

/* At most one request is under way. */
void tri_baselines_recover(tri_session *s) {
    if (!s->mirror.lacks_baseline || s->requests.switching || tri_requests_include(s, ROLE_RECOVER)) return;
    int32_t result = tri_request(s, &(tri_ask){.op = "resend_state"}, ROLE_RECOVER);
    if (result == TR_ERROR_OUT_OF_MEMORY) tri_out_of_memory(s);
    s->mirror.lacks_baseline = result < 0;
}
