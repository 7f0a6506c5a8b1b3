//! Finding neighbours, which the card leaves to the driver.

use std::net::IpAddr;
use std::time::Duration;

use bareverbs::{
    Destination, EventKind, Grh, Inline, Port, Qkey, QpAttr, QpState, Qpn, Request, Status,
};
use bareverbs_connectx_model::Options;
use bareverbs_connectx_model::ifc::syndrome;
use bareverbs_hal::{HostAddress, Link, VlanId};
use bareverbs_shim::sim::Faults;
use bareverbs_tests::cards::CONFIG;

use crate::rig::{QKEY, Rig, message};

const NOBODY: [u8; 4] = [10, 0, 9, 9];

fn has_left_init(rig: &Rig) -> bool {
    rig.card.take_commands().iter().any(|command| command.name() == "INIT2RTR_QP")
}

fn destination(rig: &mut Rig, ip: IpAddr) -> Destination {
    let (pd, path) = (rig.ours.pd, rig.ours.path_to(ip));
    Destination::new(
        rig.ours.create_ah(pd, &path).unwrap(),
        rig.peer.qpn(rig.peer.qp).unwrap(),
        QKEY,
    )
}

#[test]
fn a_qp_takes_requests_while_its_peer_is_being_found() {
    let mut rig = Rig::new();
    rig.card.take_commands();
    rig.connect();
    rig.peer.await_message(8);
    rig.ours.say(b"early");
    assert_eq!(rig.ours.query_qp(rig.ours.qp).unwrap().state(), QpState::Rts);
    assert!(!has_left_init(&rig));
    assert_eq!(message(rig.until(|rig| rig.peer.take())), b"early");
    assert!(has_left_init(&rig));
    rig.close();
}

#[test]
fn a_peer_that_cannot_be_found_is_one_that_does_not_acknowledge() {
    let mut rig = Rig::new();
    rig.ours.aim(NOBODY.into(), Qpn::new(9));
    rig.ours.say(b"anyone?");
    assert_eq!(rig.next().status(), Status::RetryExceeded);
    rig.close();
}

#[test]
fn a_qp_that_is_still_waiting_can_be_stopped_and_used_again() {
    let mut rig = Rig::new();
    for state in [QpState::Error, QpState::Reset] {
        rig.ours.aim(NOBODY.into(), Qpn::new(9));
        rig.ours.say(b"anyone?");
        let qp = rig.ours.qp;
        rig.ours.modify_qp(qp, &QpAttr::to(state)).unwrap();
        let flushed = rig.ours.take().unwrap();
        assert_eq!((flushed.status(), flushed.is_withheld()), (Status::Flushed, false));
        rig.ours.modify_qp(qp, &QpAttr::to(QpState::Reset)).unwrap();
    }
    rig.connect();
    rig.exchange();
    rig.close();
}

#[test]
fn datagrams_keep_their_order_behind_one_for_an_absent_neighbour() {
    let mut rig = Rig::new();
    rig.ours.switch_to_datagrams();
    rig.peer.switch_to_datagrams();
    let [peer, nobody] = [rig.peer.ip, NOBODY.into()].map(|ip| destination(&mut rig, ip));
    for (to, bytes) in [(peer, b"one"), (nobody, b"two"), (peer, b"end")] {
        rig.peer.await_message(64);
        rig.ours.device.post_send(rig.ours.qp, Request::send_to(Inline(bytes), to)).unwrap();
    }
    for expected in [b"one", b"end"] {
        assert_eq!(message(rig.until(|rig| rig.peer.take()))[Grh::PREFIX_LEN..], *expected);
    }
    assert_eq!([(); 3].map(|()| rig.next().status()), [Status::Success; 3]);
    rig.close();
}

#[test]
fn an_address_handle_that_is_in_use_finds_a_peer_that_has_moved() {
    let mut rig = Rig::new();
    rig.ours.switch_to_datagrams();
    let ip = rig.peer.ip;
    let ah = destination(&mut rig, ip).ah();
    rig.run_for(Duration::from_millis(1));
    rig.move_peer();
    rig.peer.switch_to_datagrams();
    rig.peer.await_message(64);
    let to = Destination::new(ah, rig.peer.qpn(rig.peer.qp).unwrap(), QKEY);

    let sent = rig.bench.fabric.stats().sent;
    rig.run_for(Duration::from_secs(20));
    assert_eq!(rig.bench.fabric.stats().sent, sent, "nobody is asked for an idle handle");
    let arrivals = [(); 2].map(|()| {
        rig.ours.device.post_send(rig.ours.qp, Request::send_to((), to)).unwrap();
        rig.run_for(Duration::from_secs(9));
        rig.peer.take().is_some()
    });
    assert_eq!(arrivals, [false, true]);
    rig.close();
}

#[test]
fn a_datagram_that_was_flushed_while_it_waited_is_never_sent() {
    let mut rig = Rig::new();
    rig.ours.switch_to_datagrams();
    rig.peer.switch_to_datagrams();
    let [own, peer] = [rig.ours.ip, rig.peer.ip].map(|ip| destination(&mut rig, ip));
    rig.peer.await_message(64);
    rig.card.fail_next_wqe(syndrome::LOCAL_QP_OP);
    let ours = &mut rig.ours;
    for to in [own, peer] {
        ours.device.post_send(ours.qp, Request::send_to(Inline(b"stale"), to)).unwrap();
    }
    assert_eq!(ours.query_qp(ours.qp).unwrap().state(), QpState::Sqe);
    ours.device.modify_qp(ours.qp, &QpAttr::to(QpState::Rts)).unwrap();
    let statuses = [(); 2].map(|()| rig.next().status());
    assert_eq!(statuses, [Status::LocalOperationError, Status::Flushed]);
    rig.ours.device.post_send(rig.ours.qp, Request::send_to(Inline(b"fresh"), peer)).unwrap();
    assert_eq!(message(rig.until(|rig| rig.peer.take()))[Grh::PREFIX_LEN..], *b"fresh");
    rig.close();
}

#[test]
fn a_datagram_of_any_length_for_qp_1_leaves_the_card_working() {
    let mut rig = Rig::new();
    rig.peer.switch_to_datagrams();
    let (pd, path) = (rig.peer.pd, rig.peer.path_to(rig.ours.ip));
    let to = Destination::new(rig.peer.create_ah(pd, &path).unwrap(), Qpn::GSI, Qkey::OWN);
    let qp = rig.peer.qp;
    rig.peer.modify_qp(qp, &QpAttr::to(QpState::Rts).with_qkey(Qkey::GSI)).unwrap();
    for len in [1, 255, 257, 4096] {
        let datagram = rig.peer.buffer(len);
        rig.peer.post_send(qp, Request::send_to(datagram, to)).unwrap();
    }
    rig.run_for(Duration::from_millis(1));
    assert!(rig.ours.view().counters().malformed_mads >= 2);
    assert_eq!(rig.ours.view().failure(), None);
    rig.close();
}

#[test]
fn a_lane_is_not_given_out_before_its_neighbours_are_known() {
    let mut rig = Rig::new();
    rig.connect();
    let cq = rig.ours.cq;
    assert_eq!(rig.ours.detach_lane(cq, &[]).unwrap_err().status(), Status::Pending);
    drop(rig.until(|rig| rig.ours.detach_lane(cq, &[]).ok()));
    rig.close();
}

#[test]
fn ipv6_and_vlans_work_from_an_added_address() {
    let vlan = VlanId::new(7).unwrap();
    for (ips, vlan) in [
        (["2001:db8::1", "2001:db8::2"], None),
        (["2001:db8::1", "2001:db8::2"], Some(vlan)),
        (["198.51.100.1", "198.51.100.2"], Some(vlan)),
    ] {
        let mut rig = Rig::with(&CONFIG.with_addresses(2), Options::default());
        let [ours, theirs] = ips.map(|ip| HostAddress::new(ip.parse().unwrap()));
        let [ours, theirs] = [ours, theirs].map(|own| vlan.map_or(own, |vlan| own.with_vlan(vlan)));
        let elsewhere = rig.ours.view().add_address(Port::new(2), ours);
        assert_eq!(elsewhere.unwrap_err().status(), Status::InvalidParameter);
        assert_eq!(rig.ours.view().add_address(Port::FIRST, ours), Ok(2));
        assert_eq!(rig.until(|rig| rig.ours.event()), EventKind::GidChange(Port::FIRST));
        rig.peer.view().add_address(Port::FIRST, theirs).unwrap();
        (rig.ours.ip, rig.peer.ip) = (ours.ip(), theirs.ip());
        rig.connect();
        rig.exchange();
        rig.close();
    }
}

#[test]
fn a_flood_of_other_frames_is_counted_and_leaves_the_port_working() {
    let mut rig = Rig::new();
    let (mut link, mac) = (rig.bench.fabric.link(1500), rig.ours.view().mac());
    for _ in 0..200 {
        let fill = |frame: &mut [u8]| {
            frame.fill(0x42);
            frame[..6].copy_from_slice(&mac.octets());
        };
        link.transmit(600, fill).unwrap();
        link.flush();
        rig.run_for(Duration::from_micros(100));
    }
    assert_eq!(rig.ours.view().counters().ignored_frames, 200);
    rig.connect();
    rig.exchange();
    rig.close();
}

#[test]
fn a_connection_is_made_and_used_under_loss() {
    let mut rig = Rig::new();
    rig.bench.fabric.set_faults(Faults::new().with_loss(0.1).with_duplication(0.05));
    rig.connect();
    (0..100).for_each(|_| rig.exchange());
    rig.close();
}
