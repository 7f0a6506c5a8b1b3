//! Who gets which frame on a shared MAC.

use std::collections::VecDeque;

use bareverbs::Status;
use bareverbs_hal::{Link, LinkBusy, Pings, SharedMac, SharedMacConfig};
use proptest::collection::vec;
use proptest::prelude::*;
use smoltcp::phy::{Device, TxToken};
use smoltcp::time::Instant;

use crate::bench::*;
use crate::frames::*;

const CONFIG: SharedMacConfig = SharedMacConfig::new();

pub(crate) fn share(config: SharedMacConfig) -> SharedMac<Cable> {
    SharedMac::new(Cable::new(OWN), &config, arena(config.arena_bytes())).unwrap()
}

fn drain(link: &mut impl Link) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| link.receive(<[u8]>::to_vec)).collect()
}

/// What the adapter and the stack receive.
fn deliver(shared: &mut SharedMac<Cable>, frame: &[u8]) -> [Vec<Vec<u8>>; 2] {
    shared.inner_mut().incoming.push_back(frame.into());
    [drain(shared), drain(&mut shared.stack())]
}

fn packets() -> [Packet<'static>; 2] {
    [Packet::new((PEER, PEER4), (OWN, OWN4)), Packet::new((PEER, PEER6), (OWN, OWN6))]
}

#[track_caller]
fn assert_goes_to(config: SharedMacConfig, frame: &[u8], sides: [bool; 2]) {
    for frame in [frame.into(), tagged(7, frame)] {
        let expected = sides.map(|gets| Vec::from_iter(gets.then(|| frame.clone())));
        assert_eq!(deliver(&mut share(config), &frame), expected);
    }
}

#[test]
fn each_frame_goes_to_those_who_need_it() {
    let [v4, v6] = packets();
    for packet in [v4, v6] {
        assert_goes_to(CONFIG, &packet.udp(4791, &[1; 16]), [true, false]);
        assert_goes_to(CONFIG, &packet.udp(4792, &[1; 16]), [false, true]);
        assert_goes_to(CONFIG, &packet.carrying(6, &[0, 0, 0x12, 0xb7, 0, 0, 0, 0]), [false, true]);
        assert_goes_to(CONFIG, &packet.pong(&[1; 4]), [false, true]);
        for (pings, sides) in [
            (Pings::Adapter, [true, false]),
            (Pings::Stack, [false, true]),
            (Pings::Both, [true, true]),
        ] {
            assert_goes_to(CONFIG.with_pings(pings), &packet.ping(&[1; 4]), sides);
        }
    }
    for frame in [
        arp_reply((PEER, PEER4), (OWN, OWN4)),
        peers_solicitation(),
        v6.advertisement(OVERRIDE, PEER6, &target_option(PEER)),
        igmp_query("0.0.0.0", 10, CURRENT),
        mld_query("::", 10, CURRENT),
    ] {
        assert_goes_to(CONFIG, &frame, [true, true]);
    }
    // The adapter can do nothing with these.
    assert_goes_to(CONFIG, &Packet { fragment: 1, ..v4 }.udp(4791, &[1; 16]), [false, true]);
    assert_goes_to(CONFIG, &Packet { fragment: 0x2000, ..v4 }.ping(&[1; 4]), [false, true]);
    assert_goes_to(CONFIG, &Packet { to: to_group("ff02::1"), ..v6 }.ping(&[1; 4]), [false, true]);
}

#[test]
fn roce_frames_are_not_copied() {
    let (mut shared, frame) = (share(CONFIG), packets()[0].udp(4791, &[1; 16]));
    let place = frame.as_ptr();
    shared.inner_mut().incoming.push_back(frame);
    assert_eq!(shared.receive(<[u8]>::as_ptr), Some(place));
}

#[test]
fn a_stack_that_is_not_polled_holds_nothing_up() {
    let mut shared = share(CONFIG);
    let [other, roce] = [7, 4791].map(|port| packets()[0].udp(port, &[1; 980]));
    let arp = arp_request((PEER, PEER4), OWN4);
    shared.inner_mut().incoming.extend(vec![other.clone(); 40]);
    shared.inner_mut().incoming.extend([roce.clone(), arp.clone()]);
    assert_eq!((shared.receive(<[u8]>::len), shared.inner().incoming.len()), (Some(0), 10));
    assert_eq!(drain(&mut shared), [roce, arp]);
    let counters = shared.counters();
    assert_eq!((counters.queued, counters.queue_full, shared.is_idle()), (8, 33, false));
    assert_eq!((drain(&mut shared.stack()), shared.is_idle()), (vec![other; 8], true));
}

#[test]
fn a_stack_on_a_vlan_sees_no_tags() {
    let (mut shared, frame) = (share(CONFIG.with_vlan(VLAN)), packets()[0].udp(7, &[1; 16]));
    assert_eq!(deliver(&mut shared, &tagged(0x2007, &frame)), [vec![], vec![frame.clone()]]);
    for stray in [frame.clone(), tagged(8, &frame)] {
        assert_eq!(deliver(&mut shared, &stray), [vec![stray], vec![]]);
    }
    Link::transmit(&mut shared.stack(), frame.len(), |to| to.copy_from_slice(&frame)).unwrap();
    shared.transmit(frame.len(), |to| to.copy_from_slice(&frame)).unwrap();
    assert_eq!(shared.inner().sent, [tagged(7, &frame), frame]);
}

#[test]
fn a_frame_that_smoltcp_was_promised_room_for_goes_before_the_adapters() {
    let mut shared = share(CONFIG);
    shared.inner_mut().room = 0;
    Device::transmit(&mut shared.stack(), Instant::ZERO).unwrap().consume(60, |to| to.fill(1));
    assert!(Device::transmit(&mut shared.stack(), Instant::ZERO).is_none() && !shared.is_idle());
    shared.inner_mut().room = 1;
    assert_eq!(shared.transmit(60, |to| to.fill(2)), Err(LinkBusy));
    assert_eq!((shared.inner_mut().take(), shared.is_idle()), (vec![vec![1; 60]], true));
}

#[test]
fn neither_side_closes_the_filter_on_the_other() {
    let [a, b] = ["239.0.0.1", "239.0.0.2"].map(group_mac);
    let mut shared = share(CONFIG.with_filters(1));
    shared.set_multicast(a, true);
    shared.stack().set_multicast(a, true);
    shared.set_multicast(a, false);
    shared.inner().assert_filter(&[a]);
    shared.stack().set_multicast(a, false);
    shared.inner().assert_filter(&[]);

    shared.stack().set_multicast(b, true);
    shared.set_multicast(a, true);
    // The adapter's table has no room to record this.
    shared.set_multicast(b, true);
    shared.stack().set_multicast(b, false);
    shared.inner().assert_filter(&[a, b]);
}

#[test]
fn the_stacks_mtu_is_the_lower_one_and_must_fit_the_queue() {
    let mtus = [576, 9000].map(|mtu| share(CONFIG.with_mtu(mtu)).stack().mtu());
    assert_eq!((mtus, share(CONFIG.with_mtu(576)).mtu()), ([576, 1500], 1500));
    for (config, status) in [
        (CONFIG.with_mtu(67), Status::InvalidParameter),
        (CONFIG.with_queue_bytes(1515), Status::InvalidParameter),
        (CONFIG.with_queue_bytes(usize::MAX), Status::NoMemory),
    ] {
        let error =
            SharedMac::new(Cable::new(OWN), &config, arena(CONFIG.arena_bytes())).unwrap_err();
        assert_eq!(error.status(), status);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_queue_keeps_order_and_drops_only_when_nearly_full(steps in vec(prop::option::of(14..200usize), 200)) {
        let mut shared = share(CONFIG.with_mtu(200).with_queue_bytes(700));
        let mut model = VecDeque::new();
        for (step, mark) in steps.into_iter().zip(0u8..) {
            let Some(len) = step else {
                prop_assert_eq!(Link::receive(&mut shared.stack(), <[u8]>::to_vec), model.pop_front());
                continue;
            };
            let (frame, before) = (vec![mark; len], shared.counters().queued);
            shared.inner_mut().incoming.push_back(frame.clone());
            prop_assert_eq!(drain(&mut shared), NOTHING);
            if shared.counters().queued > before {
                model.push_back(frame);
            } else {
                // At worst, a gap too short for a frame is lost at the end of the ring.
                let used: usize = model.iter().map(|frame| frame.len() + 2).sum();
                prop_assert!(used + len + 2 > 700 - 202);
            }
        }
    }
}
