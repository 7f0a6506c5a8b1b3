//! Making, refusing and ending connections through the connection manager. `b` listens.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use EndpointState::{Connected, Connecting, Disconnected, Requested};

use super::prelude::*;

const PLAIN: ConnectParams<'_> = ConnectParams::new().with_ack_timeout(Terms::DEFAULT.ack_timeout);

/// Listens at a free port of `ip`, and gives the address to connect to.
fn listen_at(a: &End, b: &mut End, ip: IpAddr) -> Outcome<(Listener, SocketAddr)> {
    needs(a, Capabilities::CONNECTIONS)?;
    needs(b, Capabilities::CONNECTIONS)?;
    let listener = b.device.listen((ip, 0), 4)?;
    Ok((listener, SocketAddr::new(b.ip, b.device.listener_address(listener)?.port())))
}

fn listen(a: &End, b: &mut End) -> Outcome<(Listener, SocketAddr)> {
    listen_at(a, b, b.ip)
}

#[track_caller]
fn next_request(a: &mut End, b: &mut End, listener: Listener) -> Endpoint {
    until(a, b, "a request", |_, b| b.device.next_request(listener).unwrap())
}

/// Starts to connect, and gives both endpoints once `b` has the request.
fn request(a: &mut End, b: &mut End, params: &ConnectParams<'_>) -> Outcome<(Endpoint, Endpoint)> {
    let (listener, address) = listen(a, b)?;
    let active = a.device.connect(a.qp, address, params)?;
    Ok((active, next_request(a, b, listener)))
}

/// Waits for an endpoint of `end` to be connected or to have ended, and gives its facts.
#[track_caller]
fn settled(end: &mut End, peer: &mut End, endpoint: Endpoint) -> EndpointInfo {
    wait_for(end, peer, endpoint, |state| state == Connected || state.has_ended())
}

#[track_caller]
fn wait_for(
    end: &mut End,
    peer: &mut End,
    endpoint: Endpoint,
    is_wanted: fn(EndpointState) -> bool,
) -> EndpointInfo {
    until(end, peer, "an endpoint to move on", |end, _| {
        Some(end.device.endpoint(endpoint).unwrap()).filter(|info| is_wanted(info.state())).cloned()
    })
}

#[track_caller]
fn accept(
    a: &mut End,
    b: &mut End,
    (active, passive): (Endpoint, Endpoint),
    params: &ConnectParams<'_>,
) -> [EndpointInfo; 2] {
    b.device.accept(passive, b.qp, params).unwrap();
    let infos = [settled(a, b, active), settled(b, a, passive)];
    assert_eq!(infos.each_ref().map(EndpointInfo::state), [Connected; 2]);
    infos
}

fn establish(a: &mut End, b: &mut End) -> Outcome<(Endpoint, Endpoint)> {
    let endpoints = request(a, b, &PLAIN)?;
    accept(a, b, endpoints, &PLAIN);
    Ok(endpoints)
}

/// Waits for an endpoint of `end` to fail with `status`.
#[track_caller]
fn fails(end: &mut End, peer: &mut End, endpoint: Endpoint, status: Status) -> EndpointInfo {
    let info = wait_for(end, peer, endpoint, EndpointState::has_ended);
    assert!(matches!(info.state(), EndpointState::Failed(e) if e.status() == status), "{info:?}");
    info
}

/// Checks that `ending` ends the connection for both sides, and that both QPs flush.
#[track_caller]
fn check_ending(
    (end, ours): (&mut End, Endpoint),
    (peer, theirs): (&mut End, Endpoint),
    ending: fn(&mut Device, Endpoint) -> Result<()>,
) {
    end.await_message(8);
    peer.await_message(8);
    ending(&mut end.device, ours).unwrap();
    assert_eq!(end.state(), QpState::Error);
    end.ends_with(peer, Flushed);
    assert_eq!(wait_for(peer, end, theirs, EndpointState::has_ended).state(), Disconnected);
    assert_eq!(peer.state(), QpState::Error);
    peer.ends_with(end, Flushed);
    if end.device.endpoint(ours).is_ok() {
        assert_eq!(wait_for(end, peer, ours, EndpointState::has_ended).state(), Disconnected);
    }
}

fn padded(bytes: &[u8], len: usize) -> Vec<u8> {
    [bytes, &vec![0; len - bytes.len()]].concat()
}

define_cases!(
    fn both_sides_agree_on_the_connection_and_can_use_it(a: &mut End, b: &mut End) {
        let (listener, address) = listen(a, b)?;
        let active = a.device.connect(a.qp, address, &PLAIN)?;
        let passive = next_request(a, b, listener);
        assert_eq!(a.device.endpoint(active)?.state(), Connecting);
        let asked = b.device.endpoint(passive)?;
        assert_eq!((asked.state(), asked.qp(), asked.peer().ip()), (Requested, None, a.ip));

        let [ours, theirs] = accept(a, b, (active, passive), &PLAIN);
        assert_eq!((ours.peer(), theirs.local(), ours.local()), (address, address, theirs.peer()));
        assert_eq!((ours.qp(), theirs.qp()), (Some(a.qp), Some(b.qp)));
        assert_eq!([ours.mtu(), theirs.mtu()], [a.active_mtu().min(b.active_mtu()); 2]);
        assert_eq!(a.device.query_qp(a.qp)?.destination_qpn(), b.device.qpn(b.qp)?);
        a.reaches(b);
        b.reaches(a);
    }

    fn a_connection_carries_writes_and_reads_both_ways(a: &mut End, b: &mut End) {
        establish(a, b)?;
        let check = |end: &mut End, peer: &mut End| {
            let (memory, room) = (peer.exposed(&blank(4), Access::REMOTE), end.buffer(&blank(4)));
            end.perform(peer, Request::write(Inline(b"echo"), memory.remote()));
            assert_eq!(end.perform(peer, Request::read(room, memory.remote())).bytes(), b"echo");
        };
        check(a, b);
        check(b, a);
    }

    fn a_listener_on_every_address_takes_requests(a: &mut End, b: &mut End) {
        let (listener, address) = listen_at(a, b, Ipv4Addr::UNSPECIFIED.into())?;
        let endpoints = (a.device.connect(a.qp, address, &PLAIN)?, next_request(a, b, listener));
        let [_, theirs] = accept(a, b, endpoints, &PLAIN);
        assert_eq!(theirs.local(), address);
    }

    fn the_connecting_side_can_pick_its_address(a: &mut End, b: &mut End) {
        let (holder, local) = listen(b, a)?;
        let params = PLAIN.with_local(Some(local));
        refused(a.device.connect(a.qp, (b.ip, local.port()), &params), AddressInUse);
        a.device.destroy_listener(holder)?;
        let endpoints = request(a, b, &params)?;
        let [ours, theirs] = accept(a, b, endpoints, &PLAIN);
        assert_eq!((ours.local(), theirs.peer()), (local, local));
    }

    fn receives_posted_beforehand_catch_the_first_message(a: &mut End, b: &mut End) {
        for end in [&mut *a, &mut *b] {
            end.init();
            end.await_message(5);
        }
        // With no retries, a message that found no receive would fail.
        let params = PLAIN.with_rnr_retry(0);
        let endpoints = request(a, b, &params)?;
        accept(a, b, endpoints, &params);
        a.perform(b, Request::send(Inline(b"first")));
        assert_eq!(b.message(a), b"first");
        b.perform(a, Request::send(Inline(b"reply")));
        assert_eq!(a.message(b), b"reply");
    }

    fn private_data_goes_both_ways_and_is_padded(a: &mut End, b: &mut End) {
        for (asked, answered) in [(0, 0), (5, 7), (56, 196)].map(|(n, m)| (pattern(n), pattern(m)))
        {
            let endpoints = request(a, b, &PLAIN.with_private_data(&asked))?;
            assert_bytes(b.device.endpoint(endpoints.1)?.private_data(), &padded(&asked, 56));
            let [ours, _] = accept(a, b, endpoints, &PLAIN.with_private_data(&answered));
            assert_bytes(ours.private_data(), &padded(&answered, 196));
            a.qp = a.device.create_qp(&a.config(SIZES))?;
            b.qp = b.device.create_qp(&b.config(SIZES))?;
        }
    }

    fn too_much_private_data_is_refused_and_changes_nothing(a: &mut End, b: &mut End) {
        let (_, address) = listen(a, b)?;
        refused(
            a.device.connect(a.qp, address, &PLAIN.with_private_data(&[1; 57])),
            BufferOverflow,
        );
        let endpoints @ (_, passive) = request(a, b, &PLAIN)?;
        refused(
            b.device.accept(passive, b.qp, &PLAIN.with_private_data(&[1; 197])),
            BufferOverflow,
        );
        refused(b.device.reject(passive, &[1; 149]), BufferOverflow);
        accept(a, b, endpoints, &PLAIN);
    }

    fn a_rejection_carries_its_data_and_flushes_the_qp(a: &mut End, b: &mut End) {
        for excuse in [0, 9, 148].map(pattern) {
            a.init();
            a.await_message(8);
            let (active, passive) = request(a, b, &PLAIN)?;
            b.device.reject(passive, &excuse)?;
            refused(b.device.accept(passive, b.qp, &PLAIN), Cancelled);
            let info = fails(a, b, active, ConnectionRefused);
            assert_eq!(info.reject_reason(), Some(RejectReason::CONSUMER));
            assert_bytes(info.private_data(), &padded(&excuse, 148));
            a.ends_with(b, Flushed);
            a.replace_qp(a.config(SIZES));
        }
    }

    fn a_port_with_no_listener_refuses(a: &mut End, b: &mut End) {
        let (listener, address) = listen(a, b)?;
        b.device.destroy_listener(listener)?;
        let active = a.device.connect(a.qp, address, &PLAIN)?;
        let info = fails(a, b, active, ConnectionRefused);
        assert_eq!(
            (info.reject_reason(), a.state()),
            (Some(RejectReason::NO_LISTENER), QpState::Error)
        );
    }

    fn a_request_that_is_destroyed_is_rejected(a: &mut End, b: &mut End) {
        let (active, passive) = request(a, b, &PLAIN)?;
        b.device.destroy_endpoint(passive)?;
        refused(b.device.endpoint(passive), InvalidHandle);
        fails(a, b, active, ConnectionRefused);
    }

    fn a_request_that_is_given_up_cannot_be_accepted(a: &mut End, b: &mut End) {
        let (active, passive) = request(a, b, &PLAIN)?;
        a.device.disconnect(active)?;
        fails(a, b, active, Cancelled);
        fails(b, a, passive, ConnectionAborted);
        refused(b.device.accept(passive, b.qp, &PLAIN), ConnectionAborted);
    }

    fn a_listener_serves_several_and_they_outlive_it(a: &mut End, b: &mut End) {
        let (listener, address) = listen(a, b)?;
        let mut actives = Vec::new();
        for index in 0..3 {
            let qp = a.device.create_qp(&a.config(SIZES))?;
            actives.push((qp, a.device.connect(qp, address, &PLAIN.with_private_data(&[index]))?));
        }
        let passives = [(); 3].map(|()| next_request(a, b, listener));
        b.device.destroy_listener(listener)?;
        for passive in passives {
            let (qp, active) = actives[usize::from(b.device.endpoint(passive)?.private_data()[0])];
            (a.qp, b.qp) = (qp, b.device.create_qp(&b.config(SIZES))?);
            accept(a, b, (active, passive), &PLAIN);
            a.reaches(b);
        }
    }

    fn read_depths_are_the_lesser_in_each_direction(a: &mut End, b: &mut End) {
        let depths = |info: &EndpointInfo| (info.initiator_depth(), info.responder_resources());
        let endpoints = request(a, b, &PLAIN.with_initiator_depth(8).with_responder_resources(2))?;
        assert_eq!(depths(b.device.endpoint(endpoints.1)?), (2, 8));
        let answer = PLAIN.with_initiator_depth(16).with_responder_resources(4);
        assert_eq!(accept(a, b, endpoints, &answer).each_ref().map(depths), [(4, 2), (2, 4)]);
        for (end, expected) in [(a, (4, 2)), (b, (2, 4))] {
            let attr = end.device.query_qp(end.qp)?;
            assert_eq!((attr.initiator_depth(), attr.responder_resources()), expected);
        }
    }

    fn read_depths_are_lowered_to_what_the_qps_were_created_for(a: &mut End, b: &mut End) {
        a.replace_qp(a.config(SIZES).with_initiator_depth(2));
        b.replace_qp(b.config(SIZES).with_initiator_depth(0));
        let endpoints = request(a, b, &PLAIN)?;
        let [ours, theirs] = accept(a, b, endpoints, &PLAIN);
        assert_eq!((ours.initiator_depth(), theirs.responder_resources()), (2, 2));
        assert_eq!((theirs.initiator_depth(), ours.responder_resources()), (0, 0));
    }

    fn each_side_sets_the_rnr_retries_of_the_other(a: &mut End, b: &mut End) {
        let endpoints = request(a, b, &PLAIN.with_rnr_retry(2).with_retry_count(5))?;
        let terms = |info: &EndpointInfo| (info.peer_qpn(), info.rnr_retry(), info.retry_count());
        assert_eq!(a.device.endpoint(endpoints.0)?.peer_qpn(), None);
        assert_eq!(terms(b.device.endpoint(endpoints.1)?), (Some(a.device.qpn(a.qp)?), 2, 5));
        let [active, _] = accept(a, b, endpoints, &PLAIN.with_rnr_retry(3));
        assert_eq!(terms(&active), (Some(b.device.qpn(b.qp)?), 3, 5));
        for (end, rnr_retry) in [(a, 3), (b, 2)] {
            let attr = end.device.query_qp(end.qp)?;
            assert_eq!((attr.rnr_retry(), attr.retry_count()), (rnr_retry, 5));
        }
    }

    fn the_connecting_side_disconnects(a: &mut End, b: &mut End) {
        let (active, passive) = establish(a, b)?;
        check_ending((a, active), (b, passive), Device::disconnect);
    }

    fn the_accepting_side_disconnects(a: &mut End, b: &mut End) {
        let (active, passive) = establish(a, b)?;
        check_ending((b, passive), (a, active), Device::disconnect);
    }

    fn destroying_an_endpoint_disconnects(a: &mut End, b: &mut End) {
        let (active, passive) = establish(a, b)?;
        check_ending((a, active), (b, passive), Device::destroy_endpoint);
        refused(a.device.disconnect(active), InvalidHandle);
    }

    fn both_sides_disconnect_at_once(a: &mut End, b: &mut End) {
        let (active, passive) = establish(a, b)?;
        a.device.disconnect(active)?;
        b.device.disconnect(passive)?;
        assert_eq!(wait_for(a, b, active, EndpointState::has_ended).state(), Disconnected);
        assert_eq!(wait_for(b, a, passive, EndpointState::has_ended).state(), Disconnected);
        a.device.disconnect(active)?;
    }

    fn closing_a_device_tells_its_peer(a: &mut End, b: &mut End) {
        let (_, passive) = establish(a, b)?;
        a.device.close();
        assert_eq!(wait_for(b, a, passive, EndpointState::has_ended).state(), Disconnected);
    }

    fn a_qp_belongs_to_its_connection_until_that_ends(a: &mut End, b: &mut End) {
        let (active, passive) = establish(a, b)?;
        let address = a.device.endpoint(active)?.peer();
        refused(a.device.destroy_qp(a.qp), Busy);
        refused(a.device.connect(a.qp, address, &PLAIN), ConnectionActive);
        refused(b.device.accept(passive, b.qp, &PLAIN), InvalidState);
        check_ending((a, active), (b, passive), Device::disconnect);
        refused(a.device.connect(a.qp, address, &PLAIN), InvalidState);
        a.device.destroy_qp(a.qp)?;
        b.device.destroy_qp(b.qp)?;
    }

    fn both_qps_get_the_service_level_that_was_asked_for(a: &mut End, b: &mut End) {
        let endpoints = request(a, b, &PLAIN.with_service_level(5))?;
        accept(a, b, endpoints, &PLAIN);
        for end in [&*a, &*b] {
            assert_eq!(end.device.query_qp(end.qp)?.path().service_level(), 5);
        }
        a.reaches(b);
    }
);
