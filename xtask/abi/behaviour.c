/* What the libraries must do and no stock tool shows. Each case runs in a process of its own, on
 * a link where several processes share the device. Usage: behaviour [CASE] */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(holds)                                                              \
    do {                                                                          \
        if (!(holds)) {                                                           \
            fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #holds, errno); \
            _exit(1);                                                             \
        }                                                                         \
    } while (0)
#define FAILS(failed, code) CHECK((errno = 0, (failed)) && errno == (code))

enum { DEPTH = 4, ALL = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

static struct ibv_context *context;
static struct ibv_pd *pd;

struct end {
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint64_t *word;
};

/* What a peer needs to know of an end. */
struct card {
    uint32_t qpn, rkey;
    uint64_t address;
};

static void open_device(void) {
    struct ibv_device **list = ibv_get_device_list(NULL);
    CHECK(list && !strcmp(ibv_get_device_name(list[0]), "bareverbs0") && !list[1]);
    CHECK(context = ibv_open_device(list[0]));
    ibv_free_device_list(list);
    CHECK(pd = ibv_alloc_pd(context));
}

static struct end make_end(void) {
    struct end end = {.word = calloc(1, 8)};
    CHECK(end.channel = ibv_create_comp_channel(context));
    CHECK(end.cq = ibv_create_cq(context, 2 * DEPTH, end.word, end.channel, 0));
    CHECK(end.mr = ibv_reg_mr(pd, end.word, 8, ALL));
    struct ibv_qp_init_attr init = {
        .send_cq = end.cq, .recv_cq = end.cq, .cap = {DEPTH, DEPTH, 1, 1}, .qp_type = IBV_QPT_RC};
    CHECK(end.qp = ibv_create_qp(pd, &init));
    return end;
}

static struct card card_of(struct end end) {
    return (struct card){end.qp->qp_num, end.mr->rkey, (uintptr_t)end.word};
}

static void join(struct end end, struct card peer) {
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ALL, .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer.qpn, .max_dest_rd_atomic = 1, .max_rd_atomic = 1, .min_rnr_timer = 12,
        .timeout = 17, .retry_cnt = 7, .rnr_retry = 7,
        .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 1}}};
    CHECK(!ibv_query_gid(context, 1, 1, &attr.ah_attr.grh.dgid));
    CHECK(!ibv_modify_qp(end.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    CHECK(!ibv_modify_qp(end.qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    CHECK(!ibv_modify_qp(end.qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void make_pair(struct end *a, struct end *b) {
    *a = make_end(), *b = make_end();
    join(*a, card_of(*b)), join(*b, card_of(*a));
}

static enum ibv_wc_status transfer(struct end end, enum ibv_wr_opcode opcode, struct card peer) {
    struct ibv_sge sge = {(uintptr_t)end.word, 8, end.mr->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge, .num_sge = 1, .opcode = opcode,
                                   .send_flags = IBV_SEND_SIGNALED, .wr.rdma = {peer.address, peer.rkey}};
    struct ibv_wc wc;
    int count;
    CHECK(!ibv_post_send(end.qp, &wr, &bad));
    while (!(count = ibv_poll_cq(end.cq, 1, &wc))) {}
    CHECK(count == 1);
    return wc.status;
}

static int is_readable(int fd) { return poll(&(struct pollfd){fd, POLLIN}, 1, 0); }

static int succeeds(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

static void *destroy_cq(void *cq) { return (void *)(intptr_t)ibv_destroy_cq(cq); }
static void *destroy_qp(void *qp) { return (void *)(intptr_t)ibv_destroy_qp(qp); }
static void *destroy_id(void *id) { return (void *)(intptr_t)rdma_destroy_id(id); }

/* Starts a call on a thread, and sees that it has not returned a tenth of a second later. */
static pthread_t start_blocked(void *(*call)(void *), void *argument) {
    pthread_t thread;
    struct timespec end;
    CHECK(!pthread_create(&thread, NULL, call, argument));
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += 100000000, end.tv_sec += end.tv_nsec / 1000000000, end.tv_nsec %= 1000000000;
    CHECK(pthread_timedjoin_np(thread, NULL, &end) == ETIMEDOUT);
    return thread;
}

static void *result_of(pthread_t thread) {
    void *result;
    CHECK(!pthread_join(thread, &result));
    return result;
}

static void destroying_waits_for_acknowledgements(void) {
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
    struct sockaddr_in peer = {AF_INET, htons(7), {htonl(INADDR_LOOPBACK)}};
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

static void a_waiting_thread_can_be_cancelled(void) {
    open_device();
    struct end end = make_end();
    pthread_t thread = start_blocked(wait_for_cq_event, end.channel);
    CHECK(!pthread_cancel(thread) && result_of(thread) == PTHREAD_CANCELED);
    CHECK(!ibv_destroy_qp(end.qp));
}

static void failures_follow_the_manual(void) {
    open_device();
    struct end end = make_end();
    struct ibv_port_attr port;
    union ibv_gid gid;
    CHECK(ibv_query_port(context, 2, &port) == EINVAL);
    FAILS(ibv_query_gid(context, 1, 99, &gid) == -1, EINVAL);
    CHECK(ibv_dealloc_pd(pd) == EBUSY && ibv_destroy_cq(end.cq) == EBUSY);
    CHECK(ibv_destroy_comp_channel(end.channel) == EBUSY);
    FAILS(!ibv_reg_mr(pd, end.word, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    void *unmapped = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!munmap(unmapped, 4096));
    FAILS(!ibv_reg_mr(pd, unmapped, 8, ALL), EFAULT);
    FAILS(!ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){0}), EOPNOTSUPP);
    FAILS(!ibv_import_pd(context, 0), EOPNOTSUPP);
    FAILS(rsocket(AF_INET, SOCK_STREAM, 0) == -1, EOPNOTSUPP);
    CHECK(!fcntl(end.channel->fd, F_SETFL, O_NONBLOCK));
    FAILS(wait_for_cq_event(end.channel) == (void *)-1, EAGAIN);

    struct ibv_recv_wr list[DEPTH + 1] = {0}, *bad;
    CHECK(ibv_post_recv(end.qp, list, &bad) == EINVAL && bad == list);
    CHECK(ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE) == EINVAL);
    join(end, card_of(end));
    for (int i = 0; i < DEPTH; i++) list[i].next = &list[i + 1];
    CHECK(ibv_post_recv(end.qp, list, &bad) == ENOMEM && bad == &list[DEPTH]);

    struct rdma_addrinfo *nobody;
    struct rdma_cm_id *id;
    struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1}};
    CHECK(!rdma_getaddrinfo("127.0.0.1", "7", NULL, &nobody) && !rdma_create_ep(&id, nobody, NULL, &init));
    FAILS(rdma_connect(id, NULL) == -1, ECONNREFUSED);
    rdma_destroy_ep(id), rdma_freeaddrinfo(nobody);
}

/* Makes exactly `limit` objects, and destroys them. */
#define REACH(limit, make, destroy)                                \
    do {                                                           \
        void **made = calloc(limit, sizeof *made);                 \
        for (int i = 0; i < (limit); i++) CHECK(made[i] = (make)); \
        FAILS(!(make), ENOMEM);                                    \
        for (int i = 0; i < (limit); i++) CHECK(!destroy(made[i])); \
    } while (0)

static void advertised_limits_can_be_reached(void) {
    open_device();
    struct ibv_device_attr most;
    struct ibv_cq *cq;
    CHECK(!ibv_query_device(context, &most));
    REACH(most.max_pd - 1, ibv_alloc_pd(context), ibv_dealloc_pd);
    REACH(most.max_mr, ibv_reg_mr(pd, &most, 8, 0), ibv_dereg_mr);
    REACH(most.max_mw, ibv_alloc_mw(pd, IBV_MW_TYPE_1), ibv_dealloc_mw);
    REACH(most.max_cq, ibv_create_cq(context, 1, NULL, NULL, 0), ibv_destroy_cq);
    struct ibv_ah_attr path = {.is_global = 1, .port_num = 1, .grh.sgid_index = 1};
    CHECK(!ibv_query_gid(context, 1, 1, &path.grh.dgid));
    REACH(most.max_ah, ibv_create_ah(pd, &path), ibv_destroy_ah);
    struct ibv_srq_init_attr srq = {.attr = {1, 1}};
    REACH(most.max_srq, ibv_create_srq(pd, &srq), ibv_destroy_srq);
    srq.attr = (struct ibv_srq_attr){most.max_srq_wr, most.max_srq_sge};
    CHECK(ibv_create_srq(pd, &srq));
    FAILS(!ibv_create_cq(context, most.max_cqe + 1, NULL, NULL, 0), EINVAL);
    CHECK(cq = ibv_create_cq(context, most.max_cqe, NULL, NULL, context->num_comp_vectors - 1));
    struct ibv_qp_init_attr qp = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    REACH(most.max_qp, ibv_create_qp(pd, &qp), ibv_destroy_qp);
    qp.cap = (struct ibv_qp_cap){most.max_qp_wr, most.max_qp_wr, most.max_sge, most.max_sge};
    CHECK(ibv_create_qp(pd, &qp));
    qp.cap.max_send_wr++;
    FAILS(!ibv_create_qp(pd, &qp), EINVAL);

    /* Closing a context gives back what it still had. */
    CHECK(!ibv_close_device(context));
    open_device();
    REACH(most.max_cq, ibv_create_cq(context, 1, NULL, NULL, 0), ibv_destroy_cq);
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

static void threads_share_a_context(void) {
    pthread_t threads[4];
    open_device();
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, churn, NULL));
    for (int i = 0; i < 4; i++) result_of(threads[i]);
}

static void a_forked_child_writes_and_reads_while_its_parent_sleeps(void) {
    int sockets[2];
    open_device();
    struct end end = make_end();
    struct card parent = card_of(end), child;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    pid_t pid = fork();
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

static void an_idle_process_uses_no_cpu(void) {
    struct end a, b;
    open_device(), make_pair(&a, &b);
    CHECK(!transfer(a, IBV_WR_RDMA_WRITE, card_of(b)));
    clock_t before = clock();
    /* This is the span that is measured. */
    sleep(1);
    CHECK(clock() - before < CLOCKS_PER_SEC / 100);
}

static void agents_exchange_datagrams(void) {
    enum { CLASS = 0x09, GET = 1, GET_RESPONSE = 0x81 };
    long gets[16 / sizeof(long)] = {1 << GET};
    int port = umad_open_port(NULL, 0), length = 256;
    int server = umad_register(port, CLASS, 1, 0, gets), client = umad_register(port, CLASS, 1, 0, NULL);
    CHECK(port >= 0 && server >= 0 && client >= 0 && umad_poll(port, 0) == -ETIMEDOUT);
    void *umad = umad_alloc(1, umad_size() + 256);
    uint8_t *mad = umad_get_mad(umad);
    ib_mad_addr_t route = {.gid_index = 1, .hop_limit = 1, .gid = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    memcpy(mad, (uint8_t[]){1, CLASS, 1, GET}, 4);
    CHECK(!umad_set_addr(umad, 0, 1, 0, 0x80010000) && !umad_set_grh(umad, &route));
    CHECK(!umad_send(port, client, umad, 256, 10000, 0) && umad_recv(port, umad, &length, -1) == server);
    mad[3] = GET_RESPONSE, mad[100] = 42;
    CHECK(!umad_send(port, server, umad, 256, 0, 0));
    mad[100] = 0;
    CHECK(umad_recv(port, umad, &length, -1) == client && !umad_status(umad) && mad[100] == 42);
    mad[3] = GET;
    CHECK(!umad_send(port, client, umad, 256, 10, 0) && umad_recv(port, umad, &length, -1) == server);
    CHECK(umad_recv(port, umad, &length, -1) == client && umad_status(umad) == ETIMEDOUT);
    CHECK(!umad_close_port(port));
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(destroying_waits_for_acknowledgements),
    CASE(a_waiting_thread_can_be_cancelled),
    CASE(failures_follow_the_manual),
    CASE(advertised_limits_can_be_reached),
    CASE(threads_share_a_context),
    CASE(a_forked_child_writes_and_reads_while_its_parent_sleeps),
    CASE(an_idle_process_uses_no_cpu),
    CASE(agents_exchange_datagrams),
};

int main(int argc, char **argv) {
    int failed = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc > 1 && !strstr(cases[i].name, argv[1])) continue;
        pid_t pid = fork();
        if (!pid) alarm(30), cases[i].run(), exit(0);
        int passed = succeeds(pid);
        dprintf(1, "%s %s\n", passed ? "pass" : "fail", cases[i].name);
        failed += !passed;
    }
    return failed;
}
