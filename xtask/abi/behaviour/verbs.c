/* Return values, and verbs that rdma-core's suite does not try. */

#include "rig.h"

CASE(failures_follow_the_manual) {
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
    FAILS(ibv_get_cq_event(end.channel, &(struct ibv_cq *){0}, &(void *){0}) == -1, EAGAIN);

    struct ibv_recv_wr list[DEPTH + 1] = {0}, *bad;
    CHECK(ibv_post_recv(end.qp, list, &bad) == EINVAL && bad == list);
    CHECK(ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE) == EINVAL);
    join(end, card_of(end));
    for (int i = 0; i < DEPTH; i++) list[i].next = &list[i + 1];
    CHECK(ibv_post_recv(end.qp, list, &bad) == ENOMEM && bad == &list[DEPTH]);
}

CASE(a_batch_with_a_mistake_posts_nothing) {
    open_device();
    struct end a = make_end(), b = make_end();
    struct ibv_qp_init_attr_ex init = {
        .send_cq = a.cq, .recv_cq = a.cq, .cap = {DEPTH, DEPTH, 1, 1}, .qp_type = IBV_QPT_RC, .pd = pd,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_BIND_MW};
    CHECK(a.qp = ibv_create_qp_ex(context, &init));
    join(a, card_of(b)), join(b, card_of(a));
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
    struct ibv_sge two[] = {{(uintptr_t)a.word, 4, a.mr->lkey}, {(uintptr_t)a.word + 4, 4, a.mr->lkey}};
    *a.word = ~0ull;

    ibv_wr_start(qp);
    for (int count = 1; count <= 2; count++)
        ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.word), ibv_wr_set_sge_list(qp, count, two);
    CHECK(ibv_wr_complete(qp) == EINVAL);
    ibv_wr_start(qp);
    for (int i = 0; i <= DEPTH; i++)
        ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.word), ibv_wr_set_sge_list(qp, 1, two);
    CHECK(ibv_wr_complete(qp) == ENOMEM);

    struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
    struct ibv_mw_bind_info unbindable = {a.mr, (uintptr_t)a.word, 8, IBV_ACCESS_REMOTE_READ};
    ibv_wr_start(qp);
    ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.word), ibv_wr_set_sge_list(qp, 1, two);
    ibv_wr_bind_mw(qp, window, ibv_inc_rkey(window->rkey), &unbindable);
    CHECK(ibv_wr_complete(qp) == EACCES);

    /* This send keeps its place in the queue until the peer has a receive. */
    ibv_wr_start(qp), ibv_wr_send(qp);
    CHECK(!ibv_wr_complete(qp));
    ibv_wr_start(qp);
    for (int i = 0; i < DEPTH; i++)
        ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.word), ibv_wr_set_sge_list(qp, 1, two);
    CHECK(ibv_wr_complete(qp) == ENOMEM);
    struct ibv_recv_wr *bad;
    CHECK(!ibv_post_recv(b.qp, &(struct ibv_recv_wr){0}, &bad));
    CHECK(!transfer(a, IBV_WR_RDMA_READ, card_of(b)) && !*a.word);
}

CASE(a_window_is_unbound_by_naming_no_region) {
    struct end a, b;
    open_device(), make_pair(&a, &b);
    struct ibv_mr *mr = ibv_reg_mr(pd, b.word, 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
    struct ibv_mw_bind bind = {0, IBV_SEND_SIGNALED, {mr, (uintptr_t)b.word, 8, IBV_ACCESS_REMOTE_WRITE}};
    CHECK(!ibv_bind_mw(b.qp, window, &bind) && !next_status(b.cq));
    struct card through = {.rkey = window->rkey, .address = (uintptr_t)b.word};
    CHECK(!transfer(a, IBV_WR_RDMA_WRITE, through) && ibv_dereg_mr(mr) == EBUSY);

    bind.bind_info = (struct ibv_mw_bind_info){0};
    CHECK(!ibv_bind_mw(b.qp, window, &bind) && !next_status(b.cq) && !ibv_dereg_mr(mr));
    CHECK(transfer(a, IBV_WR_RDMA_WRITE, through) == IBV_WC_REM_ACCESS_ERR);
    CHECK(!ibv_dealloc_mw(window) && !ibv_destroy_qp(a.qp) && !ibv_destroy_qp(b.qp));
    CHECK(!ibv_dereg_mr(a.mr) && !ibv_dereg_mr(b.mr) && !ibv_dealloc_pd(pd));
}

CASE(a_peer_can_write_to_an_implicit_region) {
    struct end a, b;
    struct ibv_device_attr_ex device;
    open_device(), make_pair(&a, &b);
    CHECK(!ibv_query_device_ex(context, NULL, &device) && device.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT);
    struct ibv_mr *all = ibv_reg_mr(pd, NULL, SIZE_MAX, ALL | IBV_ACCESS_ON_DEMAND);
    uint64_t local = 0;
    *a.word = 42;
    CHECK(all && !transfer(a, IBV_WR_RDMA_WRITE, (struct card){0, all->rkey, (uintptr_t)&local}) && local == 42);
}

CASE(an_on_demand_region_may_have_holes_but_cannot_wrap_round) {
    struct end a, b;
    open_device(), make_pair(&a, &b);
    size_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && !munmap(pages + page, page));
    unsigned access = ALL | IBV_ACCESS_ON_DEMAND;
    struct ibv_mr *mr = ibv_reg_mr(pd, pages, 3 * page, access);
    uint64_t *beyond = (uint64_t *)(pages + 2 * page);
    *a.word = 42;
    CHECK(mr && !transfer(a, IBV_WR_RDMA_WRITE, (struct card){0, mr->rkey, (uintptr_t)beyond}) && *beyond == 42);

    FAILS(!ibv_reg_mr_iova2(pd, pages, SIZE_MAX, 0, access), EINVAL);
    FAILS(!ibv_reg_mr(pd, pages, SIZE_MAX, access | IBV_ACCESS_ZERO_BASED), EINVAL);
    FAILS(!ibv_reg_mr_iova2(pd, NULL, SIZE_MAX, page, access), EINVAL);
}

CASE(a_qp_that_is_reset_or_destroyed_takes_its_completions_along) {
    open_device();
    struct end ends[] = {make_end(), make_end(), make_end()};
    struct ibv_cq *cq = ends[0].cq;
    struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {1, DEPTH, 1, 1}, .qp_type = IBV_QPT_RC};
    struct ibv_recv_wr *bad;
    for (int i = 0; i < 3; i++) {
        CHECK(ends[i].qp = ibv_create_qp(pd, &init));
        join(ends[i], card_of(ends[i]));
        CHECK(!ibv_modify_qp(ends[i].qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
    }
    for (int i = 0; i < 6; i++) CHECK(!ibv_post_recv(ends[i % 3].qp, &(struct ibv_recv_wr){.wr_id = i}, &bad));
    CHECK(!ibv_modify_qp(ends[0].qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
    CHECK(!ibv_destroy_qp(ends[1].qp) && !ibv_post_recv(ends[2].qp, &(struct ibv_recv_wr){.wr_id = 6}, &bad));
    struct ibv_wc wc[8];
    CHECK(ibv_poll_cq(cq, 1, wc) == 1 && wc[0].wr_id == 2);
    CHECK(ibv_poll_cq(cq, 8, wc) == 2 && wc[0].wr_id == 5 && wc[1].wr_id == 6);
}
