//! Tokens of one device, given to another whose slots are the same.

use std::fmt::Debug;

use bareverbs::{Access, Refused, RegionChange, Request, SrqAttr, Status, WindowType};

use crate::faulty::Rig;
use crate::support::{Pair, Side, contents, ms, status};

/// The input of a call that must be refused with `expected`.
#[track_caller]
fn refused<T: Debug, I>(outcome: Result<T, Refused<I>>, expected: Status) -> I {
    let refusal = outcome.unwrap_err();
    assert_eq!(refusal.error().status(), expected);
    refusal.into_inner()
}

/// Gives `side` a token of each kind from `other`, in every verb that takes one.
fn assert_refuses_tokens(side: &mut Side, other: &mut bareverbs::Device, pd: bareverbs::Pd) {
    use Status::{InvalidHandle, InvalidParameterMix};
    let _own = [(); 3].map(|()| side.exposed(b"own", Access::REMOTE | Access::BIND_WINDOW));
    let [mut buffer, exposed, frozen] = [(); 3].map(|()| other.allocate(pd, 8).unwrap());
    let mut exposed = other.expose(exposed, Access::REMOTE | Access::BIND_WINDOW).unwrap();
    let frozen = other.publish(frozen).unwrap();
    let Side { node, pd, qp, .. } = side;
    let srq = node.create_srq(*pd, &SrqAttr::new(1)).unwrap();
    let window = node.create_window(*pd, WindowType::One).unwrap();

    buffer = refused(node.post_recv(*qp, buffer, 0), InvalidParameterMix);
    buffer = refused(node.post_srq(srq, buffer, 0), InvalidParameterMix);
    buffer = refused(node.expose(buffer, Access::REMOTE), InvalidHandle);
    buffer = refused(node.publish(buffer), InvalidHandle);
    assert_eq!(status(node.query_region(&buffer)), InvalidHandle);
    assert_eq!(status(node.reregister(&mut buffer, &RegionChange::new())), InvalidHandle);
    refused(node.replace_memory(&mut buffer, vec![0; 8]), InvalidHandle);
    exposed = refused(node.bind_window(*qp, window, exposed, Access::REMOTE, 0), InvalidHandle);
    exposed = refused(node.revoke(exposed), InvalidHandle);
    exposed = refused(node.deregister(exposed), InvalidHandle);
    let frozen = refused(node.thaw(frozen), InvalidHandle);
    let all = Request::send((buffer, exposed, frozen));
    let (buffer, exposed, frozen) = refused(node.post_send(*qp, all), InvalidParameterMix);

    other.deregister(buffer).unwrap();
    other.revoke(exposed).unwrap();
    other.thaw(frozen).unwrap();
}

#[test]
fn no_verb_takes_a_token_of_another_device() {
    let Pair { mut a, mut b, .. } = Pair::connected();
    assert_refuses_tokens(&mut a, &mut b.node, b.pd);
}

#[test]
fn no_verb_takes_a_token_of_another_provider() {
    let (mut pair, mut rig) = (Pair::connected(), Rig::new());
    assert_refuses_tokens(&mut pair.a, &mut rig.device, rig.pd);
    pair.assert_works();
}

#[test]
fn memory_that_two_devices_share_stays_exposed_until_both_have_let_go() {
    let (mut pair, mut rig) = (Pair::connected(), Rig::new());
    let buffer = rig.device.allocate(rig.pd, 4).unwrap();
    let first = rig.device.expose(buffer, Access::REMOTE_READ).unwrap();
    let second = pair.b.node.share(&first, pair.b.pd, Access::REMOTE_WRITE).unwrap();
    let first = refused(rig.device.revoke(first), Status::Busy);
    let second = refused(pair.b.revoke(second), Status::AccessViolation);
    drop((first, rig.device));

    let data = pair.a.buffer(b"late");
    pair.a.post(Request::write(data, second.remote()));
    pair.run(ms(1));
    assert_eq!((pair.a.statuses(), contents(&second)), (vec![Status::Success], b"late".into()));
}

#[test]
fn devices_that_change_places_keep_their_own_objects() {
    let mut pair = Pair::connected();
    pair.b.receive(4);
    let Pair { a, b, .. } = &mut pair;
    std::mem::swap(&mut a.node, &mut b.node);
    assert_eq!(status(b.node.poll_cq(b.cq)), Status::InvalidHandle);
    assert_eq!(status(b.node.destroy_qp(b.qp)), Status::InvalidHandle);
    std::mem::swap(&mut a.node, &mut b.node);
    pair.a.send(b"back");
    pair.run(ms(1));
    assert_eq!(pair.b.arrived(), b"back");
}
