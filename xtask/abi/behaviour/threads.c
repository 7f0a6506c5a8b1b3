/* Calls that block, cancellation, and calls from several threads. */

#include "rig.h"

static void *destroy_cq(void *cq) { return (void *)(intptr_t)ibv_destroy_cq(cq); }
static void *destroy_qp(void *qp) { return (void *)(intptr_t)ibv_destroy_qp(qp); }
static void *destroy_id(void *id) { return (void *)(intptr_t)rdma_destroy_id(id); }

CASE(destroying_waits_for_acknowledgements) {
    struct end a, b;
    open_device(), make_pair(&a, &b);
    CHECK(!ibv_req_notify_cq(a.cq, 0) && !is_readable(a.channel->fd));
    struct card wrong = card_of(b);
    wrong.address += 8;
    CHECK(transfer(a, IBV_WR_RDMA_WRITE, wrong) == IBV_WC_REM_ACCESS_ERR);

    struct ibv_async_event event;
    CHECK(is_readable(context->async_fd) && !ibv_get_async_event(context, &event));
    CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR && event.element.qp == b.qp);
    pthread_t thread = start_blocked(destroy_qp, b.qp);
    ibv_ack_async_event(&event);
    CHECK(!result_of(thread));

    struct ibv_cq *cq;
    void *word;
    CHECK(is_readable(a.channel->fd) && !ibv_get_cq_event(a.channel, &cq, &word));
    CHECK(cq == a.cq && word == a.word && !is_readable(a.channel->fd) && !ibv_destroy_qp(a.qp));
    thread = start_blocked(destroy_cq, cq);
    ibv_ack_cq_events(cq, 1);
    CHECK(!result_of(thread) && !ibv_destroy_comp_channel(a.channel));

    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct sockaddr_in peer = loopback(htons(7));
    struct rdma_cm_id *id;
    struct rdma_cm_event *resolved;
    CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) && !rdma_resolve_addr(id, NULL, (void *)&peer, 1));
    CHECK(!rdma_get_cm_event(channel, &resolved) && resolved->event == RDMA_CM_EVENT_ADDR_RESOLVED);
    thread = start_blocked(destroy_id, id);
    CHECK(!rdma_ack_cm_event(resolved) && !result_of(thread));
}

static void *wait_for_cq_event(void *channel) {
    struct ibv_cq *cq;
    void *word;
    return (void *)(intptr_t)ibv_get_cq_event(channel, &cq, &word);
}

static void *wait_for_async_event(void *on) {
    return (void *)(intptr_t)ibv_get_async_event(on, &(struct ibv_async_event){0});
}

static void *wait_for_cm_event(void *channel) {
    return (void *)(intptr_t)rdma_get_cm_event(channel, &(struct rdma_cm_event *){0});
}

static void *wait_for_request(void *id) { return (void *)(intptr_t)rdma_get_request(id, &(struct rdma_cm_id *){0}); }
static void *poll_port(void *port) { return (void *)(intptr_t)umad_poll(*(int *)port, -1); }

static void *wait_for_mad(void *port) {
    return (void *)(intptr_t)umad_recv(*(int *)port, umad_alloc(1, umad_size() + 256), &(int){256}, -1);
}

static void cancel(void *(*call)(void *), void *argument) {
    pthread_t thread = start_blocked(call, argument);
    CHECK(!pthread_cancel(thread) && result_of(thread) == PTHREAD_CANCELED);
}

CASE(a_waiting_thread_can_be_cancelled) {
    open_device();
    struct end end = make_end();
    int port = umad_open_port(NULL, 0);
    cancel(wait_for_cq_event, end.channel), cancel(wait_for_async_event, context);
    cancel(wait_for_cm_event, rdma_create_event_channel()), cancel(wait_for_request, listener(NULL));
    cancel(wait_for_mad, &port), cancel(poll_port, &port);
    CHECK(!ibv_destroy_qp(end.qp));
}

static void *close_a_channel_while_cancelled(void *outcome) {
    struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
    pthread_cancel(pthread_self());
    *(int *)outcome = ibv_destroy_comp_channel(channel);
    pthread_testcancel();
    return NULL;
}

CASE(cancelling_waits_for_the_end_of_a_verb) {
    pthread_t thread;
    int outcome = -1;
    open_device();
    CHECK(!pthread_create(&thread, NULL, close_a_channel_while_cancelled, &outcome));
    CHECK(result_of(thread) == PTHREAD_CANCELED && !outcome);
}

/* A thread that is only slow to start would otherwise find its channel gone. */
static void await_sleep(pthread_t thread) {
    clockid_t clock;
    struct timespec before, after;
    CHECK(!pthread_getcpuclockid(thread, &clock));
    do {
        clock_gettime(clock, &before), stays_blocked(thread), clock_gettime(clock, &after);
    } while (!after.tv_nsec || after.tv_nsec != before.tv_nsec);
}

/* rping, for one, exits with a failure if its event thread comes back. */
CASE(a_thread_sleeps_on_when_its_channel_is_destroyed) {
    open_device();
    struct rdma_event_channel *events = rdma_create_event_channel();
    struct ibv_comp_channel *completions = ibv_create_comp_channel(context);
    pthread_t threads[] = {start_blocked(wait_for_cm_event, events), start_blocked(wait_for_cq_event, completions),
                           start_blocked(wait_for_async_event, context)};
    for (int i = 0; i < 3; i++) await_sleep(threads[i]);
    rdma_destroy_event_channel(events);
    CHECK(!ibv_destroy_comp_channel(completions) && !ibv_close_device(context));
    for (int i = 0; i < 3; i++) {
        stays_blocked(threads[i]);
        CHECK(!pthread_cancel(threads[i]) && result_of(threads[i]) == PTHREAD_CANCELED);
    }
}

static void *churn(void *unused) {
    for (uint64_t round = 0; round < 20; round++) {
        struct end a, b;
        make_pair(&a, &b);
        for (int i = 0; i < 100; i++) {
            ++*a.word;
            CHECK(!transfer(a, IBV_WR_RDMA_WRITE, card_of(b)) && *b.word == *a.word);
        }
        CHECK(!ibv_destroy_qp(a.qp) && !ibv_destroy_cq(a.cq) && !ibv_dereg_mr(a.mr));
    }
    return unused;
}

CASE(threads_share_a_context) {
    pthread_t threads[4];
    open_device();
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, churn, NULL));
    for (int i = 0; i < 4; i++) result_of(threads[i]);
}
