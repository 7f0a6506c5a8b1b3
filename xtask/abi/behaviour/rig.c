/* The runner, and what the cases share. Usage: behaviour [PART OF A CASE'S NAME] */

#include "rig.h"

#include <sys/prctl.h>

enum { SECONDS_PER_CASE = 30, VALGRIND_SLOWDOWN = 20 };

struct ibv_context *context;
struct ibv_pd *pd;

static struct {
    const char *name;
    void (*run)(void);
} cases[64];
static size_t case_count;

void add_case(const char *name, void (*run)(void)) {
    CHECK(case_count < sizeof cases / sizeof *cases);
    cases[case_count].name = name, cases[case_count++].run = run;
}

int main(int argc, char **argv) {
    const char *preload = getenv("LD_PRELOAD");
    int failed = 0, slowdown = preload && strstr(preload, "vgpreload") ? VALGRIND_SLOWDOWN : 1;
    for (size_t i = 0; i < case_count; i++) {
        if (argc > 1 && !strstr(cases[i].name, argv[1])) continue;
        pid_t pid = spawn();
        if (!pid) alarm(SECONDS_PER_CASE * slowdown), cases[i].run(), exit(0);
        int passed = succeeds(pid);
        dprintf(1, "%s %s\n", passed ? "pass" : "fail", cases[i].name);
        failed += !passed;
    }
    return failed;
}

void open_device(void) {
    struct ibv_device **list = ibv_get_device_list(NULL);
    CHECK(list && !strcmp(ibv_get_device_name(list[0]), "bareverbs0") && !list[1]);
    CHECK(context = ibv_open_device(list[0]));
    ibv_free_device_list(list);
    CHECK(pd = ibv_alloc_pd(context));
}

struct end make_end(void) {
    struct end end = {.word = calloc(1, 8)};
    CHECK(end.channel = ibv_create_comp_channel(context));
    CHECK(end.cq = ibv_create_cq(context, 2 * DEPTH, end.word, end.channel, 0));
    CHECK(end.mr = ibv_reg_mr(pd, end.word, 8, ALL));
    struct ibv_qp_init_attr init = {
        .send_cq = end.cq, .recv_cq = end.cq, .cap = {DEPTH, DEPTH, 1, 1}, .qp_type = IBV_QPT_RC};
    CHECK(end.qp = ibv_create_qp(pd, &init));
    return end;
}

struct card card_of(struct end end) {
    return (struct card){end.qp->qp_num, end.mr->rkey, (uintptr_t)end.word};
}

void join(struct end end, struct card peer) {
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

void make_pair(struct end *a, struct end *b) {
    *a = make_end(), *b = make_end();
    join(*a, card_of(*b)), join(*b, card_of(*a));
}

enum ibv_wc_status next_status(struct ibv_cq *cq) {
    struct ibv_wc wc;
    int count;
    while (!(count = ibv_poll_cq(cq, 1, &wc))) {}
    CHECK(count == 1);
    return wc.status;
}

enum ibv_wc_status transfer(struct end end, enum ibv_wr_opcode opcode, struct card peer) {
    struct ibv_sge sge = {(uintptr_t)end.word, 8, end.mr->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge, .num_sge = 1, .opcode = opcode,
                                   .send_flags = IBV_SEND_SIGNALED, .wr.rdma = {peer.address, peer.rkey}};
    CHECK(!ibv_post_send(end.qp, &wr, &bad));
    return next_status(end.cq);
}

struct sockaddr_in loopback(in_port_t port) { return (struct sockaddr_in){AF_INET, port, {htonl(INADDR_LOOPBACK)}}; }

struct rdma_cm_id *listener(struct rdma_event_channel *channel) {
    struct sockaddr_in any = loopback(0);
    struct rdma_cm_id *id;
    CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    CHECK(!rdma_bind_addr(id, (void *)&any) && !rdma_listen(id, 0));
    return id;
}

struct rdma_cm_id *routed(struct rdma_event_channel *channel, in_port_t port) {
    struct sockaddr_in peer = loopback(port);
    struct rdma_cm_id *id;
    CHECK(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
    CHECK(!rdma_resolve_addr(id, NULL, (void *)&peer, 1000) && !rdma_resolve_route(id, 1000));
    CHECK(!channel || !rdma_migrate_id(id, channel));
    return id;
}

void add_qp(struct rdma_cm_id *id) {
    struct ibv_qp_init_attr init = {.cap = {DEPTH, DEPTH, 1, 1}, .qp_type = id->qp_type};
    CHECK(!rdma_create_qp(id, NULL, &init));
}

struct rdma_cm_event expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type) {
    struct rdma_cm_event *event, copy;
    CHECK(!rdma_get_cm_event(channel, &event));
    if (event->event != type) dprintf(1, "%s came for %s\n", rdma_event_str(event->event), rdma_event_str(type));
    copy = *event;
    CHECK(copy.event == type && !rdma_ack_cm_event(event));
    return copy;
}

void await_readable(int fd) { CHECK(poll(&(struct pollfd){fd, POLLIN}, 1, -1) == 1); }

int is_readable(int fd) { return poll(&(struct pollfd){fd, POLLIN}, 1, 0); }

int succeeds(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

void *result_of(pthread_t thread) {
    void *result;
    CHECK(!pthread_join(thread, &result));
    return result;
}

void stays_blocked(pthread_t thread) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += 100000000, end.tv_sec += end.tv_nsec / 1000000000, end.tv_nsec %= 1000000000;
    CHECK(pthread_timedjoin_np(thread, NULL, &end) == ETIMEDOUT);
}

pthread_t start_blocked(void *(*call)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, call, argument));
    stays_blocked(thread);
    return thread;
}

pid_t spawn(void) {
    pid_t pid = fork();
    CHECK(pid > 0 || (!pid && !prctl(PR_SET_PDEATHSIG, SIGKILL)));
    return pid;
}
