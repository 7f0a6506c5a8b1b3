//! ARP and IPv6 neighbour discovery.

use bareverbs_hal::{HostAddress, Ignored, MacAddr, Resolution};

use crate::bench::*;
use crate::frames::*;

fn from_peer() -> Packet<'static> {
    Packet::discovery((PEER, PEER6), (OWN, OWN6))
}

fn our_advertisement() -> Vec<u8> {
    Packet::discovery((OWN, OWN6), (PEER, PEER6)).advertisement(
        SOLICITED | OVERRIDE,
        OWN6,
        &target_option(OWN),
    )
}

#[test]
fn an_ipv4_interface_with_no_groups_is_silent() {
    let mut bench = Bench::empty(Bench::CONFIG);
    bench.interface.add_address(address(OWN4)).unwrap();
    bench.interface.announce();
    assert_eq!((bench.step(), bench.deadline), (vec![], None));
    bench.interface.receive(&igmp_query("0.0.0.0", 100, CURRENT)).unwrap();
    assert_eq!(bench.settle(), NOTHING);
    bench.cable.assert_filter(&[]);
}

#[test]
fn arp_finds_a_neighbour_on_its_own_vlan_only() {
    let mut bench = Bench::with(&[address(OWN4).with_vlan(VLAN)]);
    let hop = bench.route(OWN4, PEER4);
    assert_eq!(bench.interface.resolve(hop), Resolution::Pending);
    assert_eq!(bench.step(), [tagged(7, &arp_request((OWN, OWN4), PEER4))]);
    let reply = arp_reply((PEER, PEER4), (OWN, OWN4));
    for stray in [reply.clone(), tagged(8, &reply)] {
        assert_eq!(bench.answer(&stray), Err(Ignored::OtherAddress));
    }
    assert_eq!(bench.interface.lookup(hop), None);
    assert_eq!(bench.answer(&tagged(0xa007, &reply)), Ok(vec![]));
    assert_eq!((bench.interface.resolve(hop), bench.settle()), (Resolution::Known(PEER), vec![]));
}

#[test]
fn a_priority_tag_counts_as_none() {
    let mut bench = Bench::with(&[address(OWN4)]);
    let request = tagged(0x6000, &arp_request((PEER, PEER4), OWN4));
    assert_eq!(bench.answer(&request), Ok(vec![arp_reply((OWN, OWN4), (PEER, PEER4))]));
    assert_eq!(bench.interface.lookup(bench.route(OWN4, PEER4)), Some(PEER));
}

#[test]
fn a_question_comes_from_the_address_on_the_neighbours_network() {
    let mut bench = Bench::with(&[address("192.0.2.2/24"), address("198.51.100.2/24")]);
    for (own, peer) in [(OWN4, PEER4), ("198.51.100.2", "198.51.100.9")] {
        bench.interface.resolve(bench.route(own, peer));
        assert_eq!(bench.step(), [arp_request((OWN, own), peer)]);
    }
}

#[test]
fn answers_wait_for_a_busy_link_but_not_beyond_their_address() {
    let mut bench = Bench::with(&[address(OWN4), address(OWN6)]);
    bench.cable.room = 0;
    let arp = arp_request((PEER, PEER4), OWN4);
    for frame in [&arp, &arp, &arp, &peers_solicitation()] {
        assert_eq!((bench.answer(frame), bench.deadline), (Ok(vec![]), Some(bench.now)));
    }
    assert_eq!(bench.answer(&arp), Err(Ignored::NoRoom));
    bench.interface.remove_address(ip(OWN4)).unwrap();
    bench.cable.room = usize::MAX;
    assert_eq!(bench.settle(), [our_advertisement()]);
}

#[test]
fn discovery_finds_a_neighbour() {
    let mut bench = Bench::with(&[HostAddress::link_local(OWN), address(OWN6).with_vlan(VLAN)]);
    let hop = bench.route(OWN6, PEER6);
    assert_eq!(bench.interface.resolve(hop), Resolution::Pending);
    let question = Packet::discovery((OWN, OWN6), to_group("ff02::1:ff00:9"))
        .solicitation(PEER6, &source_option(OWN));
    assert_eq!(bench.step(), [tagged(7, &question)]);
    let mut tell = |options: &[u8]| {
        bench.answer(&tagged(7, &from_peer().advertisement(SOLICITED, PEER6, options)))
    };
    assert_eq!((tell(&[]), tell(&target_option(PEER))), (Err(Ignored::Malformed), Ok(vec![])));
    assert_eq!((bench.interface.resolve(hop), bench.settle()), (Resolution::Known(PEER), vec![]));
}

#[test]
fn a_silent_ipv6_neighbour_becomes_unreachable() {
    let mut bench = Bench::with(&[address(OWN6)]);
    let (hop, mut questions) = (bench.route(OWN6, PEER6), 0);
    while bench.interface.resolve(hop) == Resolution::Pending && questions < 100 {
        bench.now = bench.deadline.unwrap_or(bench.now);
        questions += bench.step().len();
    }
    assert_eq!((bench.interface.resolve(hop), questions), (Resolution::Unreachable, 10));
}

#[test]
fn a_solicitation_is_answered_and_teaches_its_sender() {
    let mut bench = Bench::with(&[address(OWN6)]);
    let hop = bench.route(OWN6, PEER6);
    let nonce = [14, 1, 1, 2, 3, 4, 5, 6];
    assert_eq!(
        bench.answer(&from_peer().solicitation(OWN6, &nonce)),
        Ok(vec![our_advertisement()])
    );
    assert_eq!(bench.interface.lookup(hop), None);
    assert_eq!(bench.answer(&peers_solicitation()), Ok(vec![our_advertisement()]));
    assert_eq!(bench.interface.lookup(hop), Some(PEER));
    assert_eq!(bench.answer(&tagged(7, &peers_solicitation())), Err(Ignored::OtherAddress));
    assert_eq!(
        bench.answer(&from_peer().solicitation("2001:db8::3", &[])),
        Err(Ignored::OtherAddress)
    );
}

#[test]
fn addresses_are_defended() {
    let mut bench = Bench::with(&[address(OWN4), address(OWN6)]);
    let probe = Packet::discovery((PEER, "::"), to_group("ff02::1:ff00:2")).solicitation(OWN6, &[]);
    let defence = Packet::discovery((OWN, OWN6), to_group("ff02::1")).advertisement(
        OVERRIDE,
        OWN6,
        &target_option(OWN),
    );
    assert_eq!(bench.answer(&probe), Ok(vec![defence]));
    let probe = arp_request((PEER, "0.0.0.0"), OWN4);
    assert_eq!(bench.answer(&probe), Ok(vec![arp_reply((OWN, OWN4), (PEER, "0.0.0.0"))]));
    assert_eq!(bench.interface.epoch(), 0);
}

#[test]
fn only_an_overriding_advertisement_moves_a_neighbour() {
    let mut bench = Bench::with(&[address(OWN6)]);
    let hop = bench.route(OWN6, PEER6);
    let moved = |flags| {
        Packet::discovery((OTHER, PEER6), to_group("ff02::1")).advertisement(
            flags,
            PEER6,
            &target_option(OTHER),
        )
    };
    assert_eq!(bench.answer(&moved(OVERRIDE)), Err(Ignored::OtherAddress));
    bench.interface.observe(hop, PEER);

    let questions = bench.answer(&moved(0)).unwrap();
    assert_eq!((questions.len(), bench.interface.lookup(hop)), (1, Some(PEER)));
    bench.answer(&from_peer().advertisement(SOLICITED, PEER6, &[])).unwrap();
    assert_eq!(bench.settle(), NOTHING);

    let epoch = bench.interface.epoch();
    bench.answer(&moved(OVERRIDE)).unwrap();
    assert_eq!(bench.interface.lookup(hop), Some(OTHER));
    assert_ne!(bench.interface.epoch(), epoch);
}

#[test]
fn invalid_discovery_changes_nothing() {
    let mut bench = Bench::with(&[address(OWN6)]);
    let hop = bench.route(OWN6, PEER6);
    bench.interface.observe(hop, OTHER);
    let (source, target) = (source_option(PEER), target_option(PEER));
    let routed = Packet { hop_limit: 254, ..from_peer() };
    let mut damaged = peers_solicitation();
    *damaged.last_mut().unwrap() ^= 1;
    let frames = [
        damaged,
        routed.solicitation(OWN6, &source),
        routed.advertisement(OVERRIDE, PEER6, &target),
        from_peer().message(135, 1, &[vec![0; 4], octets(OWN6)].concat()),
        from_peer().message(135, 0, &[0; 19]),
        from_peer().solicitation("ff02::1", &source),
        from_peer().solicitation(OWN6, &[14, 0, 0, 0, 0, 0, 0, 0]),
        from_peer().solicitation(OWN6, &[14, 2, 0, 0, 0, 0, 0, 0]),
        from_peer().solicitation(OWN6, &[14]),
        from_peer().solicitation(OWN6, &source_option(MacAddr::BROADCAST)),
        Packet::discovery((PEER, "ff02::9"), (OWN, OWN6)).solicitation(OWN6, &source),
        Packet::discovery((PEER, "::"), (OWN, OWN6)).solicitation(OWN6, &[]),
        Packet::discovery((PEER, "::"), to_group("ff02::1:ff00:2")).solicitation(OWN6, &source),
        Packet::discovery((PEER, PEER6), to_group("ff02::1")).advertisement(
            SOLICITED | OVERRIDE,
            PEER6,
            &target,
        ),
    ];
    for (index, frame) in frames.iter().enumerate() {
        assert_eq!(bench.answer(frame), Err(Ignored::Malformed), "frame {index}");
    }
    assert_eq!(bench.interface.lookup(hop), Some(OTHER));
}
