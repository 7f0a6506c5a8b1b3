//! What each client has to itself, and what they have in common.

use bareverbs::provider::Object;
use bareverbs::{
    Access, AddressVector, Arm, Capacity, Client, ConnectParams, DeviceChange, EndpointState,
    EventKind, Gid, Guid, Inline, Mtu, Port, PortCapabilities, PortChange, PortState, Psn, QpAttr,
    QpConfig, QpSizes, QpState, Refused, RemoteAddr, Request, Rkey, Status, Text,
};

use crate::rig::{Connection, Queues, Rig, events, status};

const PORT: Port = Port::FIRST;

#[test]
fn no_verb_takes_another_clients_handle() {
    let mut rig = Rig::new();
    let (owner, stranger) = (rig.open(), rig.open());
    let Connection { ours: Queues { pd, cq, qp }, listener, endpoint, .. } = rig.connect(&owner);
    let buffer = owner.with(|node| node.allocate(pd, 8)).unwrap();
    let (params, sizes, peer) = (ConnectParams::new(), QpSizes::new(1, 1), rig.address(1));
    let buffer = stranger.with(|node| {
        let own = Queues::new(node);
        let refused = node.expose(buffer, Access::REMOTE_READ).unwrap_err();
        let statuses = [
            refused.error().status(),
            status(node.allocate(pd, 8)),
            status(node.destroy_pd(pd)),
            status(node.poll_cq(cq)),
            status(node.raw().poll_cq(cq, &mut [])),
            status(node.arm_cq(cq, Arm::Next)),
            status(node.set_cq_context(cq, 1)),
            status(node.destroy_cq(cq)),
            status(node.create_qp(&QpConfig::rc(pd, own.cq, sizes))),
            status(node.create_qp(&QpConfig::rc(own.pd, cq, sizes))),
            status(node.qpn(qp)),
            status(node.qp_config(qp)),
            status(node.query_qp(qp)),
            status(node.provider_data(Object::Qp(qp))),
            status(node.modify_qp(qp, &QpAttr::to(QpState::Error))),
            status(node.post_send(qp, Request::send(Inline(b"x"))).map_err(Refused::discard)),
            status(node.post_recv(qp, (), 0).map_err(Refused::discard)),
            status(node.batch(qp)),
            status(node.destroy_qp(qp)),
            status(node.listener_address(listener)),
            status(node.next_request(listener)),
            status(node.destroy_listener(listener)),
            status(node.connect(qp, peer, &params)),
            status(node.accept(endpoint, own.qp, &params)),
            status(node.reject(endpoint, &[])),
            status(node.endpoint(endpoint)),
            status(node.disconnect(endpoint)),
            status(node.destroy_endpoint(endpoint)),
        ];
        assert_eq!(statuses, [Status::InvalidHandle; 28]);
        refused.into_inner()
    });
    owner.with(|node| {
        assert_eq!(node.endpoint(endpoint).unwrap().state(), EndpointState::Connected);
        node.post_recv(qp, buffer, 0).unwrap();
    });
}

#[test]
fn each_client_has_its_own_context_word() {
    let rig = Rig::new();
    let users = [rig.open(), rig.open()];
    users[0].with(|node| node.set_context(7));
    assert_eq!(users.map(|user| user.with(|node| node.context())), [7, 0]);
}

#[test]
fn port_events_reach_every_client_and_a_qps_only_its_owner() {
    let mut rig = Rig::new();
    let (owner, other) = (rig.open(), rig.open());
    let Connection { ours, theirs, .. } = rig.connect(&owner);
    let nowhere = RemoteAddr::new(0x1000, Rkey::new(0));
    rig.peer.post_send(theirs.qp, Request::write(Inline(b"x"), nowhere)).unwrap();
    rig.settle();
    rig.set_carrier(false);
    assert_eq!(events(&owner), [EventKind::PortError(PORT), EventKind::QpAccessError(ours.qp)]);
    assert_eq!(events(&other), [EventKind::PortError(PORT)]);
}

#[test]
fn dropping_a_client_frees_all_that_it_had_and_leaves_the_others_running() {
    let two = Capacity::host().with_clients(2).with_pds(2).with_cqs(2).with_qps(2);
    let mut rig = Rig::with(two.with_listeners(2).with_regions(1));
    let (leaver, stayer) = (rig.open(), rig.open());
    assert_eq!(status(Client::open(rig.shared.clone())), Status::InsufficientResources);
    let (gone, kept) = (rig.connect(&leaver), rig.connect(&stayer));
    let mut outliving = leaver.with(|node| node.register(gone.ours.pd, vec![5; 8])).unwrap();

    drop(leaver);
    rig.settle();
    assert_eq!(rig.their_state(gone.their_endpoint), EndpointState::Disconnected);
    assert_eq!(rig.their_state(kept.their_endpoint), EndpointState::Connected);
    outliving[0] = 6;
    assert_eq!(*outliving, [6, 5, 5, 5, 5, 5, 5, 5]);

    let newcomer = rig.open();
    let fresh = rig.connect(&newcomer).ours;
    newcomer.with(|node| {
        assert_eq!(status(node.query_qp(gone.ours.qp)), Status::InvalidHandle);
        let refused = node.post_recv(fresh.qp, outliving, 0).unwrap_err();
        assert_eq!(refused.error().status(), Status::InvalidParameterMix);
        node.allocate(fresh.pd, 8).unwrap();
    });
}

#[test]
fn one_client_at_a_time_is_the_connection_manager() {
    let mut rig = Rig::new();
    let (manager, owner) = (rig.open(), rig.open());
    manager.with(|node| node.claim_cm_role()).unwrap();
    assert_eq!(status(owner.with(|node| node.claim_cm_role())), Status::Busy);

    // The owner's QP is left in Rtr, where its first packet raises the event.
    let (ours, theirs) = (owner.with(Queues::new), Queues::new(&mut rig.peer));
    let (our_gid, their_gid) = (Gid::from(rig.address(0).ip()), rig.peer.view().link().ip().into());
    let (our_qpn, their_qpn) = (owner.with(|node| node.qpn(ours.qp)), rig.peer.qpn(theirs.qp));
    let ready = |from, to, qpn: bareverbs::Result<_>| {
        let path = AddressVector::new(PORT, from, to);
        [QpAttr::init(PORT), QpAttr::ready_to_receive(path, Mtu::B256, qpn.unwrap(), Psn::new(0))]
    };
    for change in ready(our_gid, their_gid, their_qpn) {
        owner.with(|node| node.modify_qp(ours.qp, &change)).unwrap();
    }
    for change in ready(their_gid, our_gid, our_qpn) {
        rig.peer.modify_qp(theirs.qp, &change).unwrap();
    }
    rig.peer.modify_qp(theirs.qp, &QpAttr::ready_to_send(Psn::new(0))).unwrap();
    owner.with(|node| node.post_recv(ours.qp, (), 0)).unwrap();
    rig.peer.post_send(theirs.qp, Request::send(())).unwrap();
    rig.settle();

    assert_eq!(events(&manager), [EventKind::CommEstablished(ours.qp)]);
    assert_eq!(events(&owner), []);
    assert_eq!(manager.with(|node| node.qpn(ours.qp)), our_qpn);
    drop(manager);
    owner.with(|node| node.claim_cm_role()).unwrap();
}

#[test]
fn a_change_to_the_device_shows_to_every_client() {
    let rig = Rig::new();
    let (changer, other) = (rig.open(), rig.open());
    let before = other.with(|node| node.query_device()).unwrap();
    let (description, guid) = (Text::new("rack 4, slot 2").unwrap(), Guid::new(0x1234));
    let modify = |change| {
        changer.with(|node| node.modify_device(&change)).unwrap();
        other.with(|node| node.query_device()).unwrap()
    };
    let described = before.with_description(description);
    assert_eq!(modify(DeviceChange::ZERO.with_description(description)), described);
    assert_eq!(
        modify(DeviceChange::ZERO.with_system_image_guid(guid)),
        described.with_system_image_guid(guid)
    );
}

#[test]
fn a_ports_capability_bits_are_set_and_cleared() {
    use PortCapabilities as C;
    Rig::new().open().with(|node| {
        let set = PortChange::ZERO.with_set_capabilities(C::VENDOR_CLASS);
        node.modify_port(PORT, &set.with_clear_capabilities(C::CONNECTION_MANAGER)).unwrap();
        let after = node.query_port(PORT).unwrap().capabilities();
        assert_eq!(after, C::VENDOR_CLASS | C::IP_BASED_GIDS);
        let both = set.with_clear_capabilities(C::VENDOR_CLASS);
        assert_eq!(status(node.modify_port(PORT, &both)), Status::InvalidParameterMix);
        assert_eq!(status(node.modify_port(Port::new(2), &set)), Status::InvalidParameter);
        assert_eq!(status(node.modify_port(PORT, &set.with_init_type(1))), Status::NotSupported);
    });
}

#[test]
fn a_port_that_is_shut_down_takes_nothing_until_it_is_restored() {
    let mut rig = Rig::new();
    let user = rig.open();
    let Connection { ours, theirs, .. } = rig.connect(&user);
    let shut =
        |down| user.with(|node| node.modify_port(PORT, &PortChange::ZERO.with_shut_down(down)));
    user.with(|node| node.post_recv(ours.qp, (), 0)).unwrap();
    shut(true).unwrap();
    rig.peer.post_send(theirs.qp, Request::send(())).unwrap();
    rig.settle();
    assert_eq!(events(&user), [EventKind::PortError(PORT)]);
    user.with(|node| {
        assert_eq!(node.query_port(PORT).unwrap().state(), PortState::Down);
        assert_eq!(node.view().counters().dropped.shut_down, 1);
        assert!(node.poll_cq(ours.cq).unwrap().is_none());
    });

    shut(false).unwrap();
    rig.run_for(std::time::Duration::from_secs(2));
    assert_eq!(events(&user), [EventKind::PortActive(PORT)]);
    assert_eq!(user.with(|node| node.poll_cq(ours.cq)).unwrap().unwrap().status(), Status::Success);
}
