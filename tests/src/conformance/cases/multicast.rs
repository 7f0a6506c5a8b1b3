//! Multicast groups. `b` attaches.

use std::net::Ipv4Addr;

use super::prelude::*;

const GROUP: Gid = Gid::from_ip(std::net::IpAddr::V4(Ipv4Addr::new(239, 1, 2, 3)));
const NO_LID: Lid = Lid::new(0);

/// Gives the way from `a` to the group, and the way to `b`'s own QP.
fn prepare(a: &mut End, b: &mut End) -> Outcome<(Destination, Destination)> {
    both_need(a, b, Capabilities::MULTICAST)?;
    let direct = datagram_ends(a, b)?;
    let ah = a.device.create_ah(a.pd, &AddressVector::new(a.port, a.ip.into(), GROUP))?;
    b.device.attach_multicast(b.qp, GROUP, NO_LID)?;
    Ok((Destination::new(ah, Qpn::MULTICAST, QKEY), direct))
}

define_cases!(
    fn each_attached_qp_gets_one_copy(a: &mut End, b: &mut End) {
        let (group, first) = (prepare(a, b)?.0, b.qp);
        b.device.attach_multicast(first, GROUP, NO_LID)?;
        (0..2).for_each(|_| b.await_message(64));
        b.qp = b.device.create_qp(&b.device.qp_config(first)?)?;
        b.device.start_qp(b.qp, b.port, QKEY)?;
        b.device.attach_multicast(b.qp, GROUP, NO_LID)?;
        b.await_message(64);
        a.tell(b, group, b"all");
        let mut copies =
            [b.done(a), b.done(a)].map(|done| (done.qp(), done.bytes()[PREFIX..][..3].to_vec()));
        copies.sort();
        assert_eq!(copies, [first.min(b.qp), first.max(b.qp)].map(|qp| (qp, b"all".to_vec())));
        b.stays_quiet(a);
    }

    fn a_member_can_answer_the_sender(a: &mut End, b: &mut End) {
        let (group, _) = prepare(a, b)?;
        a.await_message(64);
        b.await_message(64);
        a.tell(b, group, b"anyone?");
        let received = b.done(a);
        let (sender, bytes) = (received.sender().unwrap(), received.bytes());
        assert_eq!(Grh::from_prefix(&bytes).unwrap().destination(), GROUP);
        let back = b.device.create_reply_ah(b.pd, &sender, &bytes)?;
        b.tell(a, Destination::new(back, sender.qpn, QKEY), b"here");
        assert_eq!(a.datagram(b), b"here");
    }

    fn a_detached_qp_gets_no_more(a: &mut End, b: &mut End) {
        let (group, direct) = prepare(a, b)?;
        b.device.detach_multicast(b.qp, GROUP, NO_LID)?;
        b.await_message(64);
        a.tell(b, group, b"all");
        b.stays_quiet(a);
        a.tell(b, direct, b"you");
        assert_eq!(b.datagram(a), b"you");
    }

    fn an_attached_qp_cannot_be_destroyed(_: &mut End, b: &mut End) {
        needs(b, Capabilities::MULTICAST)?;
        refused(b.device.attach_multicast(b.qp, GROUP, NO_LID), InvalidParameterMix);
        b.replace_qp(b.config(SIZES).with_qp_type(QpType::Ud));
        b.device.start_qp(b.qp, b.port, QKEY)?;
        refused(b.device.attach_multicast(b.qp, b.ip.into(), NO_LID), InvalidParameter);
        refused(b.device.detach_multicast(b.qp, GROUP, NO_LID), InvalidParameter);
        (0..2).try_for_each(|_| b.device.attach_multicast(b.qp, GROUP, NO_LID))?;
        refused(b.device.destroy_qp(b.qp), Busy);
        b.device.detach_multicast(b.qp, GROUP, NO_LID)?;
        b.device.destroy_qp(b.qp)?;
    }
);
