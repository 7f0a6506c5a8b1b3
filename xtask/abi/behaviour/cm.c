/* The connection manager. Both ends are in one process. */

#include "rig.h"

CASE(cm_failures_follow_the_manual) {
    struct rdma_addrinfo *info, hints = {.ai_flags = 1 << 20};
    CHECK(rdma_getaddrinfo(NULL, NULL, NULL, &info) == EAI_NONAME);
    CHECK(rdma_getaddrinfo("127.0.0.1", "7", &hints, &info) == EAI_BADFLAGS);
    hints = (struct rdma_addrinfo){.ai_qp_type = IBV_QPT_UD, .ai_port_space = RDMA_PS_TCP};
    CHECK(rdma_getaddrinfo("127.0.0.1", "7", &hints, &info) == EAI_SOCKTYPE);
    hints = (struct rdma_addrinfo){.ai_flags = RAI_NUMERICHOST};
    CHECK(rdma_getaddrinfo("localhost", "7", &hints, &info) == EAI_NONAME);

    struct rdma_cm_id *id;
    struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1}};
    FAILS(rdma_create_id(NULL, &id, NULL, RDMA_PS_IB) == -1, EOPNOTSUPP);
    CHECK(!rdma_getaddrinfo("127.0.0.1", "7", NULL, &info) && !rdma_create_ep(&id, info, NULL, &init));
    CHECK(init.send_cq == id->send_cq && init.recv_cq == id->recv_cq);
    FAILS(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){0}, 4) == -1, EINVAL);
    FAILS(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){0}, SIZE_MAX) == -1, EINVAL);
    FAILS(rdma_accept(id, NULL) == -1, EINVAL);
    FAILS(rdma_disconnect(id) == -1, EINVAL);
    FAILS(rdma_connect(id, &(struct rdma_conn_param){.initiator_depth = 200}) == -1, EINVAL);
    FAILS(rdma_connect(id, &(struct rdma_conn_param){(char[57]){0}, 57}) == -1, EINVAL);
    FAILS(rdma_connect(id, NULL) == -1, ECONNREFUSED);
    rdma_destroy_ep(id), rdma_freeaddrinfo(info);
}

CASE(a_synchronous_server_rejects_and_accepts) {
    struct rdma_event_channel *client = rdma_create_event_channel();
    struct rdma_cm_id *listening = listener(NULL), *active = routed(client, rdma_get_src_port(listening)), *request;
    struct rdma_cm_event *event;
    add_qp(active);
    CHECK(!rdma_connect(active, &(struct rdma_conn_param){"may I", 6}) && !rdma_get_request(listening, &request));
    CHECK(!strcmp(request->event->param.conn.private_data, "may I"));
    CHECK(!rdma_reject(request, "no", 3) && !request->event && !rdma_get_cm_event(client, &event));
    CHECK(event->event == RDMA_CM_EVENT_REJECTED && event->status == 28);
    CHECK(!strcmp(event->param.conn.private_data, "no") && !rdma_ack_cm_event(event));

    add_qp(active = routed(client, rdma_get_src_port(listening)));
    CHECK(!rdma_set_option(active, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0x20}, 1));
    CHECK(!rdma_set_option(active, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){19}, 1));
    CHECK(!rdma_connect(active, NULL) && !rdma_get_request(listening, &request));
    add_qp(request);
    CHECK(!rdma_accept(request, NULL) && request->event->event == RDMA_CM_EVENT_ESTABLISHED);
    CHECK(!rdma_destroy_id(listening));
    expect(client, RDMA_CM_EVENT_ESTABLISHED);
    struct ibv_qp_attr attr;
    CHECK(!ibv_query_qp(active->qp, &attr, IBV_QP_AV | IBV_QP_TIMEOUT, &(struct ibv_qp_init_attr){0}));
    CHECK(attr.timeout == 19 && attr.ah_attr.grh.traffic_class == 0x20);
    CHECK(!rdma_disconnect(request) && request->qp->state == IBV_QPS_ERR);
    expect(client, RDMA_CM_EVENT_DISCONNECTED);
    CHECK(!ibv_destroy_qp(active->qp) && !rdma_disconnect(active) && !rdma_destroy_id(active));
}

CASE(an_unread_request_migrates_with_its_listener) {
    struct rdma_event_channel *client = rdma_create_event_channel(), *server = rdma_create_event_channel();
    struct rdma_cm_id *listening = listener(server), *request;
    CHECK(!rdma_connect(routed(client, rdma_get_src_port(listening)), NULL));
    await_readable(server->fd);
    CHECK(!rdma_migrate_id(listening, NULL) && !is_readable(server->fd) && !rdma_get_request(listening, &request));
    CHECK(request->channel != listening->channel && !rdma_accept(request, NULL));
    CHECK(request->event->event == RDMA_CM_EVENT_ESTABLISHED);

    CHECK(!rdma_connect(routed(client, rdma_get_src_port(listening)), NULL));
    await_readable(listening->channel->fd);
    CHECK(!rdma_migrate_id(listening, server));
    request = expect(server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    CHECK(request->channel == server && !rdma_accept(request, NULL));
    expect(server, RDMA_CM_EVENT_ESTABLISHED);
}

static void step(struct rdma_cm_id *id, struct end end, enum ibv_qp_state state, int access) {
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;
    CHECK(!rdma_init_qp_attr(id, &attr, &mask));
    attr.qp_access_flags &= access;
    CHECK(!ibv_modify_qp(end.qp, &attr, mask) && end.qp->state == state);
}

static void all_steps(struct rdma_cm_id *id, struct end end, int access) {
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) step(id, end, state, access);
}

CASE(programs_take_their_own_qps_through_the_states) {
    struct rdma_event_channel *client = rdma_create_event_channel(), *server = rdma_create_event_channel();
    struct rdma_cm_id *listening = listener(server);
    context = listening->verbs, pd = listening->pd;
    for (int accepts_first = 0; accepts_first < 2; accepts_first++) {
        struct end a = make_end(), b = make_end();
        struct rdma_cm_id *active = routed(client, rdma_get_src_port(listening)), *passive;
        CHECK(!rdma_connect(active, &(struct rdma_conn_param){.qp_num = a.qp->qp_num, .responder_resources = 1,
                                                              .initiator_depth = 1, .retry_count = 6}));
        FAILS(rdma_establish(active) == -1, EINVAL);
        struct rdma_cm_event request = expect(server, RDMA_CM_EVENT_CONNECT_REQUEST);
        CHECK(request.param.conn.qp_num == a.qp->qp_num);
        CHECK(request.param.conn.retry_count == 6 && request.param.conn.rnr_retry_count == 0);
        passive = request.id, request.param.conn.private_data = NULL, request.param.conn.qp_num = b.qp->qp_num;
        if (!accepts_first) all_steps(passive, b, ALL);
        CHECK(!rdma_accept(passive, &request.param.conn));
        if (accepts_first) all_steps(passive, b, ALL);
        CHECK(expect(client, RDMA_CM_EVENT_CONNECT_RESPONSE).param.conn.qp_num == b.qp->qp_num);
        all_steps(active, a, IBV_ACCESS_REMOTE_READ);
        CHECK(!rdma_establish(active));
        expect(server, RDMA_CM_EVENT_ESTABLISHED);
        *a.word = 42;
        CHECK(!transfer(a, IBV_WR_RDMA_WRITE, card_of(b)) && *b.word == 42);
        CHECK(!transfer(b, IBV_WR_RDMA_READ, card_of(a)) && transfer(b, IBV_WR_RDMA_WRITE, card_of(a)));
    }
}

CASE(a_connection_with_no_qp_carries_private_data) {
    struct rdma_event_channel *client = rdma_create_event_channel(), *server = rdma_create_event_channel();
    struct rdma_cm_id *active = routed(client, rdma_get_src_port(listener(server))), *passive;
    struct ibv_cq *cq = ibv_create_cq(active->verbs, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD};
    struct ibv_qp *dummy = ibv_create_qp(active->pd, &init);
    struct rdma_cm_event *event;
    CHECK(!rdma_connect(active, &(struct rdma_conn_param){.qp_num = dummy->qp_num}));
    passive = expect(server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    CHECK(!rdma_accept(passive, &(struct rdma_conn_param){"yes", 4, .qp_num = 0x1234}));
    CHECK(!rdma_get_cm_event(client, &event) && event->event == RDMA_CM_EVENT_CONNECT_RESPONSE);
    CHECK(!strcmp(event->param.conn.private_data, "yes") && !rdma_ack_cm_event(event) && !rdma_establish(active));
    expect(server, RDMA_CM_EVENT_ESTABLISHED);
    CHECK(dummy->state == IBV_QPS_RESET && !rdma_destroy_id(active));
    expect(server, RDMA_CM_EVENT_DISCONNECTED);
}

CASE(a_server_hears_of_a_client_that_gives_up) {
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *active = routed(channel, rdma_get_src_port(listener(channel)));
    CHECK(!rdma_connect(active, NULL));
    struct rdma_cm_id *request = expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    CHECK(!rdma_destroy_id(active) && expect(channel, RDMA_CM_EVENT_REJECTED).id == request);
}

CASE(leaving_a_group_takes_back_its_unread_event) {
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct sockaddr_in own = loopback(0), group = {AF_INET, 0, {inet_addr("239.1.2.3")}};
    struct rdma_cm_id *id;
    CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_UDP) && !rdma_bind_addr(id, (void *)&own));
    CHECK(!rdma_join_multicast(id, (void *)&group, NULL));
    await_readable(channel->fd);
    CHECK(!rdma_leave_multicast(id, (void *)&group) && !is_readable(channel->fd));
}

CASE(identifiers_keep_their_context_when_it_is_closed) {
    struct ibv_context **list = rdma_get_devices(NULL);
    CHECK(!ibv_close_device(list[0]));
    rdma_free_devices(list);
    add_qp(routed(NULL, htons(7)));
}
