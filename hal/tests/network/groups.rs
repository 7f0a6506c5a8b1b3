//! Multicast: the link's filter, IGMP and MLD.

use std::time::Duration;

use bareverbs::Status;
use bareverbs_hal::{HostAddress, Ignored};

use crate::bench::*;
use crate::frames::*;

const GROUP4: &str = "239.1.2.3";
const GROUP6: &str = "ff05::1:3";
const SOLICITED_NODE: &str = "ff02::1:ff00:2";

fn member_of(groups: &[&str]) -> Bench {
    let mut bench = Bench::with(&[address(OWN4), HostAddress::link_local(OWN)]);
    for group in groups {
        bench.interface.join(None, ip(group)).unwrap();
    }
    bench.settle();
    bench
}

fn twice(frame: Vec<u8>) -> [Vec<u8>; 2] {
    [frame.clone(), frame]
}

fn sorted(mut frames: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    frames.sort();
    frames
}

#[test]
fn the_first_join_and_the_last_leave_are_reported_twice_within_a_second() {
    for (own, group) in [(OWN4, GROUP4), (OWN_LOCAL, GROUP6)] {
        let mut bench = Bench::with(&[address(own).with_vlan(VLAN)]);
        let start = bench.now;
        bench.interface.join(Some(VLAN), ip(group)).unwrap();
        let joined = [tagged(7, &report(own, JOINED, group))];
        assert_eq!([bench.step(), bench.settle()], [joined.clone(), joined]);
        assert!(start < bench.now && bench.now.since(start) <= Duration::from_secs(1));

        bench.interface.join(Some(VLAN), ip(group)).unwrap();
        bench.interface.leave(Some(VLAN), ip(group)).unwrap();
        assert_eq!(bench.settle(), NOTHING);
        bench.interface.leave(Some(VLAN), ip(group)).unwrap();
        assert_eq!(bench.settle(), twice(tagged(7, &report(own, LEFT, group))));
        let again = bench.interface.leave(Some(VLAN), ip(group));
        assert_eq!(again.unwrap_err().status(), Status::InvalidParameter);
    }
}

#[test]
fn a_solicited_node_group_lasts_as_long_as_any_of_its_addresses() {
    let mut bench = Bench::empty(Bench::CONFIG.with_groups(0));
    bench.interface.add_address(address(OWN6)).unwrap();
    assert_eq!(bench.settle(), twice(report("::", JOINED, SOLICITED_NODE)));
    bench.interface.add_address(HostAddress::link_local(OWN)).unwrap();
    bench.interface.remove_address(ip(OWN6)).unwrap();
    assert!(bench.interface.leave(None, ip(SOLICITED_NODE)).is_err());
    assert_eq!(bench.settle(), NOTHING);
    bench.cable.assert_filter(&[SOLICITED_NODE, "ff02::1"].map(group_mac));
    bench.interface.remove_address(ip(OWN_LOCAL)).unwrap();
    assert_eq!(bench.settle(), twice(report("::", LEFT, SOLICITED_NODE)));
    bench.cable.assert_filter(&[]);
}

#[test]
fn a_mac_address_stays_in_the_filter_while_any_group_needs_it() {
    let mut bench = Bench::with(&[address(OWN4)]);
    let groups = [(None, GROUP4), (None, "238.129.2.3"), (Some(VLAN), GROUP4)];
    for (vlan, group) in groups {
        bench.interface.join(vlan, ip(group)).unwrap();
    }
    for (vlan, group) in groups {
        bench.step();
        bench.cable.assert_filter(&[GROUP4, "224.0.0.1"].map(group_mac));
        bench.interface.leave(vlan, ip(group)).unwrap();
    }
    bench.step();
    bench.cable.assert_filter(&[]);
}

#[test]
fn groups_that_are_being_left_take_no_room() {
    let mut bench = Bench::empty(Bench::CONFIG.with_groups(1));
    bench.interface.join(None, ip(GROUP4)).unwrap();
    let full = bench.interface.join(None, ip(GROUP6)).unwrap_err();
    assert_eq!(
        (full.status(), full.subject()),
        (Status::InsufficientResources, "max_multicast_groups")
    );
    assert_eq!(
        bench.interface.join(None, ip(OWN4)).unwrap_err().status(),
        Status::InvalidParameter
    );
    bench.settle();

    bench.interface.leave(None, ip(GROUP4)).unwrap();
    bench.interface.join(None, ip("239.0.0.0")).unwrap();
    let expected = vec![report("0.0.0.0", LEFT, GROUP4), report("0.0.0.0", JOINED, "239.0.0.0")];
    assert_eq!(sorted(bench.step()), sorted(expected));
    for n in 0..100 {
        bench.interface.leave(None, [239, 0, 0, n].into()).unwrap();
        bench.interface.join(None, [239, 0, 0, n + 1].into()).unwrap();
    }
    bench.settle();
    bench.cable.assert_filter(&["239.0.0.100", "224.0.0.1"].map(group_mac));
}

#[test]
fn groups_that_need_no_report_get_none() {
    let mut bench = member_of(&[]);
    for group in ["224.0.0.1", "ff02::1", "ff01::5"] {
        bench.interface.join(None, ip(group)).unwrap();
    }
    bench.interface.receive(&igmp_query("0.0.0.0", 10, CURRENT)).unwrap();
    assert_eq!(bench.settle(), NOTHING);
}

#[test]
fn a_report_waits_for_a_busy_link() {
    let mut bench = member_of(&[]);
    bench.cable.room = 0;
    bench.interface.join(None, ip(GROUP4)).unwrap();
    assert_eq!([bench.step(), bench.step()], [NOTHING, NOTHING]);
    assert!(bench.deadline > Some(bench.now));
    bench.cable.room = 1;
    assert_eq!(bench.settle(), twice(report(OWN4, JOINED, GROUP4)));
}

#[test]
fn announcing_repeats_every_report() {
    let mut bench = member_of(&[GROUP4]);
    bench.interface.announce();
    let expected = [report(OWN4, JOINED, GROUP4), report(OWN_LOCAL, JOINED, SOLICITED_NODE)];
    assert_eq!(sorted(bench.settle()), sorted(expected.map(twice).concat()));
}

#[test]
fn queries_are_answered_in_time_for_the_groups_that_they_name() {
    let mut bench = member_of(&[GROUP4, "239.9.9.9", GROUP6]);
    let one_source = [2, 125, 0, 1, 192, 0, 2, 77];
    for (query, own, groups) in [
        (igmp_query("0.0.0.0", 20, CURRENT), OWN4, &[GROUP4, "239.9.9.9"][..]),
        (igmp_query(GROUP4, 20, CURRENT), OWN4, &[GROUP4]),
        (igmp_query(GROUP4, 20, &one_source), OWN4, &[GROUP4]),
        (mld_query("::", 2000, CURRENT), OWN_LOCAL, &[GROUP6, SOLICITED_NODE]),
        (mld_query(GROUP6, 2000, CURRENT), OWN_LOCAL, &[GROUP6]),
    ] {
        // The delay counts from the query, however long the interface has slept.
        bench.wait(Duration::from_secs(100));
        let start = bench.now;
        assert_eq!(bench.answer(&tagged(7, &query)), Err(Ignored::OtherAddress));
        assert_eq!([bench.answer(&query), bench.answer(&query)], [Ok(vec![]), Ok(vec![])]);
        let expected = groups.iter().map(|group| report(own, MEMBER, group)).collect();
        assert_eq!(sorted(bench.settle()), sorted(expected));
        assert!(bench.now.since(start) <= Duration::from_secs(2));
    }
    assert_eq!(bench.answer(&igmp_query("239.8.8.8", 20, CURRENT)), Err(Ignored::OtherAddress));
}

#[test]
fn leaving_cancels_an_answer() {
    let mut bench = member_of(&[GROUP4]);
    bench.answer(&igmp_query(GROUP4, 100, CURRENT)).unwrap();
    bench.interface.leave(None, ip(GROUP4)).unwrap();
    assert_eq!(bench.settle(), twice(report(OWN4, LEFT, GROUP4)));
}

#[test]
fn an_older_querier_gets_its_own_version_until_it_falls_silent() {
    let igmp = |to, kind| Packet::membership((OWN, OWN4), to).message(kind, 0, &octets(GROUP4));
    let mld = |to, kind| {
        Packet::membership((OWN, OWN_LOCAL), to).message(kind, 0, &mld_query_body(GROUP6, 0, &[]))
    };
    for (query, (own, group), joined, left) in [
        (igmp_query("0.0.0.0", 0, &[]), (OWN4, GROUP4), igmp(GROUP4, 0x12), vec![]),
        (
            igmp_query("0.0.0.0", 100, &[]),
            (OWN4, GROUP4),
            igmp(GROUP4, 0x16),
            vec![igmp("224.0.0.2", 0x17)],
        ),
        (
            mld_query("::", 1000, &[]),
            (OWN_LOCAL, GROUP6),
            mld(GROUP6, 131),
            vec![mld("ff02::2", 132)],
        ),
    ] {
        let mut bench = member_of(&[]);
        bench.wait(Duration::from_secs(1000));
        bench.interface.receive(&query).unwrap();
        bench.settle();
        bench.interface.join(None, ip(group)).unwrap();
        assert_eq!(bench.settle(), twice(joined.clone()));
        bench.interface.receive(&query).unwrap();
        assert!(bench.settle().contains(&joined));
        bench.interface.leave(None, ip(group)).unwrap();
        assert_eq!(bench.settle(), left);

        let nobody = if ip(group).is_ipv4() { "0.0.0.0" } else { "::" };
        bench.interface.join(Some(VLAN), ip(group)).unwrap();
        assert_eq!(bench.settle(), twice(tagged(7, &report(nobody, JOINED, group))));
        bench.wait(Duration::from_secs(260));
        bench.interface.join(None, ip(group)).unwrap();
        assert_eq!(bench.settle(), twice(report(own, JOINED, group)));
    }
}

#[test]
fn invalid_queries_get_no_answer() {
    let mut bench = member_of(&[GROUP4, GROUP6]);
    let (sound, body) =
        (Packet::membership((PEER, "fe80::9"), "ff02::1"), mld_query_body("::", 0, CURRENT));
    let mut damaged = igmp_query("0.0.0.0", 10, CURRENT);
    *damaged.last_mut().unwrap() ^= 1;
    let mut unknown_option = sound.message(130, 0, &body);
    unknown_option[60] = 0x41;
    let frames = [
        damaged,
        unknown_option,
        igmp_query("0.0.0.0", 10, &[0, 0]),
        igmp_query(GROUP4, 10, &[2, 125, 0, 1]),
        Packet::membership((PEER, PEER4), "224.0.0.1").message(0x11, 10, &octets(PEER4)),
        mld_query("::", 10, &[0, 0]),
        Packet { hop_limit: 2, ..sound }.message(130, 0, &body),
        Packet { router_alert: false, ..sound }.message(130, 0, &body),
        Packet { from: (PEER, PEER6), ..sound }.message(130, 0, &body),
    ];
    for (index, frame) in frames.iter().enumerate() {
        assert_eq!(bench.answer(frame), Err(Ignored::Malformed), "frame {index}");
    }
    assert_eq!(bench.settle(), NOTHING);
}
