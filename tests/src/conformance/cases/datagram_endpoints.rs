//! Looking up a peer's datagram QP, and joining groups by address. `b` listens.

use std::net::{Ipv4Addr, SocketAddr};

use EndpointState::{Connected, Disconnected, Failed, Requested};

use super::prelude::*;

const PLAIN: ConnectParams<'_> = ConnectParams::new();
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 4, 5, 6);

/// Gives both ends UD QPs in `Reset`, and `b` a listener.
fn prepare(a: &mut End, b: &mut End) -> Outcome<(Listener, SocketAddr)> {
    both_need(a, b, Capabilities::CONNECTIONS | Capabilities::UD)?;
    for end in [a, &mut *b] {
        end.replace_qp(end.config(SIZES).with_qp_type(QpType::Ud));
    }
    let listener = b.device.listen_datagrams((b.ip, 0), 4)?;
    Ok((listener, b.device.listener_address(listener)?))
}

/// Starts a lookup, and gives both endpoints once `b` has it.
fn ask(
    a: &mut End,
    b: &mut End,
    (listener, address): (Listener, SocketAddr),
    data: &[u8],
) -> Outcome<(Endpoint, Endpoint)> {
    let active = a.device.lookup(address, &PLAIN.with_private_data(data))?;
    Ok((active, until(a, b, "a lookup", |_, b| b.device.next_request(listener).unwrap())))
}

#[track_caller]
fn settled(end: &mut End, peer: &mut End, endpoint: Endpoint) -> EndpointInfo {
    until(end, peer, "an endpoint to settle", |end, _| {
        let info = end.device.endpoint(endpoint).unwrap();
        (info.state() == Connected || info.state().has_ended()).then(|| info.clone())
    })
}

#[track_caller]
fn assert_refused(
    a: &mut End,
    b: &mut End,
    endpoint: Endpoint,
    reason: RejectReason,
) -> EndpointInfo {
    let info = settled(a, b, endpoint);
    assert!(matches!(info.state(), Failed(_)), "{info:?}");
    refused(a.device.datagram_peer(endpoint), ConnectionRefused);
    assert_eq!(info.reject_reason(), Some(reason));
    info
}

fn destination(end: &mut End, endpoint: Endpoint) -> Result<Destination> {
    let peer = end.device.datagram_peer(endpoint)?;
    Ok(peer.through(end.device.create_ah(end.pd, peer.path())?))
}

fn join(end: &mut End, peer: &mut End, qp: Option<Qp>) -> Result<Endpoint> {
    let endpoint =
        end.device.join_multicast(qp, GROUP, &PLAIN.with_local(Some((end.ip, 0).into())))?;
    let info = settled(end, peer, endpoint);
    assert_eq!(
        (info.state(), info.kind(), info.peer().ip()),
        (Connected, EndpointKind::Group, GROUP.into())
    );
    Ok(endpoint)
}

define_cases!(
    fn a_lookup_finds_the_qp_and_carries_data_both_ways(a: &mut End, b: &mut End) {
        let (listening, question, answer) = (prepare(a, b)?, pattern(180), pattern(136));
        let (active, passive) = ask(a, b, listening, &question)?;
        let asked = b.device.endpoint(passive)?;
        assert_eq!((asked.kind(), asked.state()), (EndpointKind::Lookup, Requested));
        assert_eq!(
            (asked.local(), asked.peer()),
            (listening.1, a.device.endpoint(active)?.local())
        );
        assert_eq!(asked.private_data(), question);
        refused(a.device.datagram_peer(active), InvalidState);

        b.device.accept(passive, b.qp, &PLAIN.with_private_data(&answer))?;
        b.await_message(64);
        assert_eq!(settled(a, b, active).private_data(), answer);
        let peer = a.device.datagram_peer(active)?;
        assert_eq!((peer.qpn(), peer.qkey()), (b.device.qpn(b.qp)?, Qkey::new(0x0123_4567)));
        refused(b.device.datagram_peer(passive), InvalidParameterMix);

        let to = destination(a, active)?;
        a.device.destroy_endpoint(active)?;
        b.device.destroy_endpoint(passive)?;
        a.device.start_qp(a.qp, a.port, Qkey::DEFAULT)?;
        a.tell(b, to, b"found");
        assert_eq!(b.datagram(a), b"found");
    }

    fn one_qp_answers_any_number_of_lookups(a: &mut End, b: &mut End) {
        let listening = prepare(a, b)?;
        b.device.start_qp(b.qp, b.port, Qkey::DEFAULT)?;
        for _ in 0..3 {
            let (active, passive) = ask(a, b, listening, &[])?;
            b.device.accept(passive, b.qp, &PLAIN)?;
            b.device.destroy_endpoint(passive)?;
            assert_eq!(settled(a, b, active).state(), Connected);
        }
        assert_eq!(b.state(), QpState::Rts);
    }

    fn a_rejection_carries_its_data(a: &mut End, b: &mut End) {
        let (listening, excuse) = (prepare(a, b)?, pattern(136));
        let (active, passive) = ask(a, b, listening, &[])?;
        b.device.reject(passive, &excuse)?;
        assert_eq!(assert_refused(a, b, active, RejectReason::CONSUMER).private_data(), excuse);
    }

    fn its_ports_are_apart_from_those_of_connections(a: &mut End, b: &mut End) {
        let (listener, address) = prepare(a, b)?;
        refused(b.device.listen_datagrams(address, 1), AddressInUse);
        b.device.listen(address, 1)?;
        b.device.destroy_listener(listener)?;
        let active = a.device.lookup(address, &PLAIN)?;
        assert_refused(a, b, active, RejectReason::NO_LISTENER);
    }

    fn too_much_data_or_the_wrong_qp_is_refused_and_changes_nothing(a: &mut End, b: &mut End) {
        let (rc, listening) = (b.device.create_qp(&b.config(SIZES))?, prepare(a, b)?);
        refused(
            a.device.lookup(listening.1, &PLAIN.with_private_data(&blank(181))),
            BufferOverflow,
        );
        refused(a.device.lookup((GROUP, 7), &PLAIN), InvalidParameter);
        let (active, passive) = ask(a, b, listening, &[])?;
        refused(
            b.device.accept(passive, b.qp, &PLAIN.with_private_data(&blank(137))),
            BufferOverflow,
        );
        refused(b.device.reject(passive, &blank(137)), BufferOverflow);
        refused(b.device.accept(passive, rc, &PLAIN), InvalidParameterMix);
        b.device.accept(passive, b.qp, &PLAIN)?;
        assert_eq!(settled(a, b, active).state(), Connected);
    }

    fn either_side_can_give_up_on_a_lookup(a: &mut End, b: &mut End) {
        let listening = prepare(a, b)?;
        let (active, passive) = ask(a, b, listening, &[])?;
        a.device.disconnect(active)?;
        b.device.accept(passive, b.qp, &PLAIN)?;
        linger(a, b);
        refused(a.device.datagram_peer(active), Cancelled);

        let (active, passive) = ask(a, b, listening, &[])?;
        b.device.destroy_endpoint(passive)?;
        assert_refused(a, b, active, RejectReason::CONSUMER);
    }

    fn a_member_gets_its_groups_datagrams_until_it_leaves(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::MULTICAST)?;
        prepare(a, b)?;
        let (sender, member) = (join(a, b, None)?, join(b, a, Some(b.qp))?);
        let peer = a.device.datagram_peer(sender)?;
        assert_eq!((peer.qpn(), peer.qkey()), (Qpn::MULTICAST, Qkey::DEFAULT));
        a.device.start_qp(a.qp, a.port, Qkey::DEFAULT)?;
        let to = destination(a, sender)?;
        (0..2).for_each(|_| b.await_message(64));
        a.tell(b, to, b"all");
        assert_eq!(b.datagram(a), b"all");

        refused(b.device.destroy_qp(b.qp), Busy);
        b.device.disconnect(member)?;
        assert_eq!((b.device.endpoint(member)?.state(), b.state()), (Disconnected, QpState::Rts));
        a.tell(b, to, b"gone");
        b.stays_quiet(a);
        b.device.destroy_qp(b.qp)?;
        b.ends_with(a, Flushed);
    }

    fn only_a_ud_qp_joins_only_a_group_and_only_once(a: &mut End, b: &mut End) {
        needs(b, Capabilities::MULTICAST)?;
        let (rc, _) = (b.device.create_qp(&b.config(SIZES))?, prepare(a, b)?);
        refused(b.device.join_multicast(Some(b.qp), a.ip, &PLAIN), InvalidParameter);
        refused(join(b, a, Some(rc)), InvalidParameterMix);
        for _ in 0..2 {
            let member = join(b, a, Some(b.qp))?;
            refused(join(b, a, Some(b.qp)), AddressInUse);
            b.device.destroy_endpoint(member)?;
        }
    }
);
