/* Forks, deaths and ports among the processes that share the device. */

#include "rig.h"

CASE(a_forked_child_writes_and_reads_while_its_parent_sleeps) {
    int sockets[2];
    open_device();
    struct end end = make_end();
    struct card parent = card_of(end), child;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    pid_t pid = spawn();
    if (!pid) {
        CHECK(ibv_destroy_qp(end.qp) == EINVAL);
        open_device();
        end = make_end(), child = card_of(end);
        join(end, parent);
        CHECK(write(sockets[1], &child, sizeof child) == sizeof child && read(sockets[1], end.word, 8) == 8);
        CHECK(!transfer(end, IBV_WR_RDMA_WRITE, parent));
        *end.word = 0;
        CHECK(!transfer(end, IBV_WR_RDMA_READ, parent) && *end.word == 42);
        exit(0);
    }
    CHECK(read(sockets[0], &child, sizeof child) == sizeof child);
    join(end, child);
    CHECK(write(sockets[0], &(uint64_t){42}, 8) == 8 && succeeds(pid) && *end.word == 42);
}

/* Polls for long enough that the progress thread stands by. */
static void poll_in_vain(struct ibv_cq *cq) {
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        CHECK(!ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) && !clock_gettime(CLOCK_MONOTONIC, &now));
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 50);
}

CASE(the_thread_takes_over_when_a_program_stops_polling) {
    int sockets[2];
    uint64_t round;
    open_device();
    struct end end = make_end();
    struct card parent = card_of(end), child;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    pid_t pid = spawn();
    if (!pid) {
        open_device();
        end = make_end(), child = card_of(end);
        join(end, parent);
        CHECK(!close(sockets[0]) && write(sockets[1], &child, sizeof child) == sizeof child);
        while (read(sockets[1], end.word, 8) == 8)
            CHECK(!transfer(end, IBV_WR_RDMA_WRITE, parent) && write(sockets[1], end.word, 8) == 8);
        exit(0);
    }
    CHECK(!close(sockets[1]) && read(sockets[0], &child, sizeof child) == sizeof child);
    join(end, child);
    /* After each spell of polling it blocks outside the library, with no word of that. */
    for (uint64_t sent = 1; sent <= 5; sent++) {
        poll_in_vain(end.cq);
        CHECK(write(sockets[0], &sent, 8) == 8 && read(sockets[0], &round, 8) == 8 && *end.word == sent);
    }
    /* The completion of a request that it posts just then must still end a wait on the channel. */
    poll_in_vain(end.cq);
    struct ibv_send_wr *bad, nothing = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
    CHECK(!ibv_req_notify_cq(end.cq, 0) && !ibv_post_send(end.qp, &nothing, &bad));
    await_readable(end.channel->fd);
    CHECK(!next_status(end.cq) && !close(sockets[0]) && succeeds(pid));
}

static void *keep_writing(void *unused) {
    struct end a, b;
    make_pair(&a, &b);
    for (;; pthread_testcancel()) CHECK(!transfer(a, IBV_WR_RDMA_WRITE, card_of(b)));
    return unused;
}

CASE(a_process_can_fork_while_another_thread_is_in_a_verb) {
    open_device();
    pthread_t thread = start_blocked(keep_writing, NULL);
    for (int i = 0; i < 10; i++) {
        pid_t pid = spawn();
        if (!pid) {
            struct end a, b;
            open_device(), make_pair(&a, &b);
            exit(transfer(a, IBV_WR_RDMA_WRITE, card_of(b)));
        }
        CHECK(succeeds(pid));
    }
    CHECK(!pthread_cancel(thread) && result_of(thread) == PTHREAD_CANCELED);
}

CASE(a_killed_peer_disconnects_and_frees_its_port_though_its_child_lives) {
    struct rdma_event_channel *channel = rdma_create_event_channel();
    int sockets[2];
    in_port_t port;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    pid_t peer = spawn();
    if (!peer) {
        struct rdma_cm_id *listening = listener(NULL), *id;
        port = rdma_get_src_port(listening);
        CHECK(!close(sockets[0]) && write(sockets[1], &port, 2) == 2 && !rdma_get_request(listening, &id));
        add_qp(id);
        CHECK(!rdma_accept(id, NULL));
        /* The orphan lives until the case closes its socket. */
        if (!fork()) _exit(write(sockets[1], &port, 2) + read(sockets[1], &port, 2));
        pause();
    }
    CHECK(read(sockets[0], &port, 2) == 2);
    struct rdma_cm_id *id = routed(channel, port);
    add_qp(id);
    CHECK(!rdma_connect(id, NULL));
    expect(channel, RDMA_CM_EVENT_ESTABLISHED);
    CHECK(read(sockets[0], &port, 2) == 2 && !kill(peer, SIGKILL) && !succeeds(peer));
    expect(channel, RDMA_CM_EVENT_DISCONNECTED);
    struct sockaddr_in address = loopback(port);
    CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) && !rdma_bind_addr(id, (void *)&address));
    CHECK(!rdma_listen(id, 1));
}

CASE(a_killed_peer_that_was_connected_by_hand_gives_a_retry_error) {
    int sockets[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    pid_t peer = spawn();
    open_device();
    struct end end = make_end();
    struct card own = card_of(end), other;
    CHECK(write(sockets[!peer], &own, sizeof own) == sizeof own && read(sockets[!peer], &other, sizeof own) > 0);
    join(end, other);
    if (!peer) CHECK(write(sockets[1], "", 1) == 1 && pause());
    CHECK(read(sockets[0], end.word, 1) == 1 && !transfer(end, IBV_WR_RDMA_WRITE, other));
    /* The usual timeout would take seconds to run out. */
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .timeout = 8};
    CHECK(!kill(peer, SIGKILL) && !succeeds(peer) && !ibv_modify_qp(end.qp, &attr, IBV_QP_STATE));
    CHECK(!ibv_modify_qp(end.qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT));
    attr.qp_state = IBV_QPS_RTS;
    CHECK(!ibv_modify_qp(end.qp, &attr, IBV_QP_STATE));
    CHECK(transfer(end, IBV_WR_RDMA_WRITE, other) == IBV_WC_RETRY_EXC_ERR);
}

/* Only shared memory tells of a process's end by itself, so this is on UDP. */
CASE(a_process_that_exits_disconnects_all_of_its_peers) {
    enum { COUNT = 100 };
    struct sockaddr_in address = loopback(0);
    int probe = socket(AF_INET, SOCK_DGRAM, 0), sockets[2];
    char link[16];
    in_port_t port;
    CHECK(!bind(probe, (void *)&address, sizeof address));
    CHECK(!getsockname(probe, (void *)&address, &(socklen_t){sizeof address}) && !close(probe));
    snprintf(link, sizeof link, "udp:%d", ntohs(address.sin_port));
    CHECK(!setenv("BAREVERBS_LINK", link, 1) && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    pid_t peer = spawn();
    struct rdma_event_channel *channel = rdma_create_event_channel();
    if (!peer) {
        CHECK(!setenv("BAREVERBS_ADDR", "127.0.0.2", 1) && read(sockets[1], &port, 2) == 2);
        for (int i = 0; i < COUNT; i++) {
            CHECK(!rdma_connect(routed(channel, port), NULL));
            expect(channel, RDMA_CM_EVENT_CONNECT_RESPONSE);
            CHECK(read(sockets[1], link, 1) == 1);
        }
        exit(0);
    }
    port = rdma_get_src_port(listener(channel));
    CHECK(write(sockets[0], &port, 2) == 2);
    for (int i = 0; i < COUNT; i++) {
        CHECK(!rdma_accept(expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, NULL));
        expect(channel, RDMA_CM_EVENT_ESTABLISHED);
        CHECK(write(sockets[0], "", 1) == 1);
    }
    for (int i = 0; i < COUNT; i++) expect(channel, RDMA_CM_EVENT_DISCONNECTED);
    CHECK(succeeds(peer));
}

CASE(processes_do_not_share_a_port) {
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *listening = listener(channel), *id = routed(channel, rdma_get_src_port(listening));
    struct sockaddr_in taken = loopback(rdma_get_src_port(listening)), picked = loopback(rdma_get_src_port(id));
    int ready[2];
    CHECK(!pipe(ready));
    if (!spawn()) {
        CHECK(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
        FAILS(rdma_bind_addr(id, (void *)&taken) == -1, EADDRINUSE);
        CHECK(!rdma_bind_addr(id, (void *)&picked) && !rdma_listen(id, 1) && write(ready[1], "", 1) == 1);
        pause();
    }
    add_qp(id);
    CHECK(!close(ready[1]) && read(ready[0], &(char){0}, 1) == 1 && !rdma_connect(id, NULL));
    struct rdma_cm_id *request = expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    CHECK(rdma_get_src_port(id) != picked.sin_port && rdma_get_dst_port(request) == rdma_get_src_port(id));
}

CASE(an_idle_process_uses_no_cpu) {
    struct end a, b;
    open_device(), make_pair(&a, &b);
    CHECK(!transfer(a, IBV_WR_RDMA_WRITE, card_of(b)));
    struct rdma_event_channel *channel = rdma_create_event_channel();
    CHECK(!rdma_connect(routed(channel, rdma_get_src_port(listener(channel))), NULL));
    CHECK(!rdma_accept(expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, NULL));
    expect(channel, RDMA_CM_EVENT_CONNECT_RESPONSE), expect(channel, RDMA_CM_EVENT_ESTABLISHED);
    clock_t before = clock();
    /* This is the span that is measured. */
    sleep(1);
    CHECK(clock() - before < CLOCKS_PER_SEC / 100);
}
