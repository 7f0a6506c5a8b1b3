//! Addresses, their table, routing, and the headers that carry VLANs.

use bareverbs::Status;
use bareverbs_hal::wire::{Ethernet, VlanTag};
use bareverbs_hal::{HostAddress, Interface, InterfaceConfig, MacAddr, Resolution, VlanId};

use crate::bench::*;
use crate::frames::*;

#[test]
fn addresses_are_read_as_they_are_written() {
    for text in ["192.0.2.2", "192.0.2.2/24", "192.0.2.2/0", "2001:db8::2/128"] {
        assert_eq!(address(text).to_string(), text);
    }
    for text in ["", "192.0.2", "192.0.2.2/", "192.0.2.2/33", "::2/129", "192.0.2.2/24/1"] {
        assert_eq!(text.parse::<HostAddress>().unwrap_err().status(), Status::InvalidParameter);
    }
    assert_eq!(HostAddress::link_local(OWN), address(OWN_LOCAL).with_prefix(64));
}

#[test]
fn tags_have_a_vlan_and_a_priority() {
    let ids = [0, 1, 4094, 4095].map(|id| VlanId::new(id).map(VlanId::get));
    assert_eq!(ids, [None, Some(1), Some(4094), None]);
    let plain = arp_request((PEER, PEER4), OWN4);
    assert!(matches!(Ethernet::parse(&plain), Some((_, None, rest)) if rest == &plain[14..]));
    for (control, id, priority) in [(0xa007, Some(VLAN), 5), (0x6000, None, 3)] {
        let frame = tagged(control, &plain);
        let (_, tag, rest) = Ethernet::parse(&frame).unwrap();
        assert_eq!((tag, rest), (Some(&VlanTag::new(id, priority, Ethernet::ARP)), &plain[14..]));
        assert_eq!(tag.map(|tag| (tag.id(), tag.priority())), Some((id, priority)));
        assert_eq!(Ethernet::parse(&frame[..17]), None);
    }
    assert_eq!(Ethernet::parse(&tagged(0xfff, &plain)), None);
}

#[test]
fn the_stated_bytes_are_what_an_interface_takes() {
    for config in [InterfaceConfig::new(), Bench::CONFIG.with_neighbours(33).with_ping_len(0)] {
        let arena = arena(config.arena_bytes());
        let free = arena.free_bytes().unwrap();
        let _interface = Interface::new(OWN, &config, arena).unwrap();
        assert_eq!(free - arena.free_bytes().unwrap(), config.arena_bytes());
    }
}

#[test]
fn impossible_interfaces_are_refused() {
    let status = |mac, config| Interface::new(mac, &config, arena(8192)).unwrap_err().status();
    let config = InterfaceConfig::new();
    assert_eq!(status(MacAddr::BROADCAST, config), Status::InvalidParameter);
    assert_eq!(status(OWN, config.with_neighbours(0)), Status::InvalidParameter);
    assert_eq!(status(OWN, config.with_groups(usize::MAX)), Status::NoMemory);
    assert_eq!(status(OWN, config.with_addresses(usize::MAX)), Status::NoMemory);
}

#[test]
fn slot_0_is_for_a_link_local_address_and_slots_never_move() {
    let mut interface = Bench::empty(InterfaceConfig::new().with_addresses(2)).interface;
    let mut add = |address| interface.add_address(address).map_err(|error| error.status());
    assert_eq!([OWN4, OWN6].map(address).map(&mut add), [Ok(1), Ok(2)]);
    assert_eq!(add(address(OWN4).with_vlan(VLAN)), Err(Status::AddressInUse));
    assert_eq!(add(address("192.0.2.3")), Err(Status::InsufficientResources));
    assert_eq!(add(HostAddress::link_local(OWN)), Ok(0));

    let epoch = interface.epoch();
    interface.remove_address(ip(OWN4)).unwrap();
    assert_ne!(interface.epoch(), epoch);
    assert_eq!(interface.remove_address(ip(OWN4)).unwrap_err().status(), Status::InvalidAddress);
    let slots = [1, 2, 3].map(|slot| interface.address(slot).copied());
    assert_eq!((interface.slots(), slots), (3, [None, Some(address(OWN6)), None]));
    assert_eq!((interface.find(ip(OWN4)), interface.find(ip(OWN6))), (None, Some(&address(OWN6))));
    assert_eq!(interface.add_address(address("fe80::77").with_vlan(VLAN)), Ok(1));
}

#[test]
fn impossible_addresses_are_refused() {
    let mut interface = Bench::empty(Bench::CONFIG).interface;
    let no_hosts = [
        "0.0.0.0",
        "255.255.255.255",
        "224.0.0.9",
        "192.0.2.255/24",
        "::",
        "ff02::1",
        "::ffff:192.0.2.2",
    ];
    let gateways =
        [PEER6, OWN4, "224.0.0.9"].map(|by| address("192.0.2.2/24").with_gateway(ip(by)));
    let others = [address(OWN4).with_prefix(33), address(OWN4).with_gateway(ip(PEER4))];
    for bad in no_hosts.map(address).into_iter().chain(gateways).chain(others) {
        assert_eq!(
            interface.add_address(bad).unwrap_err().status(),
            Status::InvalidParameter,
            "{bad:?}"
        );
    }
    assert_eq!(interface.add_address(address("192.0.2.255/31")), Ok(1));
}

#[test]
fn peers_beyond_the_prefix_are_behind_the_gateway() {
    let bench = Bench::with(&[
        address("192.0.2.2/24").with_gateway(ip(PEER4)).with_vlan(VLAN),
        address("2001:db8::2/64").with_gateway(ip("fe80::1")),
        address("198.51.100.2"),
    ]);
    assert_eq!(bench.route(OWN4, "192.0.3.1"), bench.route(OWN4, PEER4));
    assert_ne!(bench.route(OWN4, "192.0.2.200"), bench.route(OWN4, PEER4));
    assert_eq!(bench.route(OWN6, "2001:db8:0:1::1"), bench.route(OWN6, "fe80::1"));
    assert_ne!(bench.route(OWN6, "fe80::2"), bench.route(OWN6, "fe80::1"));
    assert_ne!(bench.route("198.51.100.2", "10.0.0.1"), bench.route("198.51.100.2", "10.0.0.2"));
    assert_eq!(
        [bench.route(OWN4, PEER4).vlan(), bench.route(OWN6, PEER6).vlan()],
        [Some(VLAN), None]
    );
}

#[test]
fn impossible_routes_are_refused() {
    let bench = Bench::with(&[address("192.0.2.2/24"), address(OWN6)]);
    for (source, destination, status) in [
        (PEER4, OWN4, Status::InvalidAddress),
        (OWN4, PEER6, Status::InvalidParameter),
        (OWN4, "ff05::1", Status::InvalidParameter),
        (OWN4, "0.0.0.0", Status::InvalidParameter),
        (OWN4, "255.255.255.255", Status::InvalidParameter),
        (OWN4, "192.0.2.255", Status::InvalidParameter),
        (OWN6, "::", Status::InvalidParameter),
        (OWN4, "192.0.3.1", Status::HostUnreachable),
    ] {
        let error = bench.interface.route(ip(source), ip(destination)).unwrap_err();
        assert_eq!(error.status(), status, "{source} to {destination}");
    }
}

#[test]
fn groups_and_own_addresses_resolve_with_no_question() {
    let mut bench = Bench::with(&[address("192.0.2.2/24"), address(OWN6)]);
    for (source, destination, mac) in [
        (OWN4, "239.129.2.3", MacAddr::new([1, 0, 0x5e, 1, 2, 3])),
        (OWN6, "ff05::1:203:405", MacAddr::new([0x33, 0x33, 2, 3, 4, 5])),
        (OWN4, OWN4, OWN),
    ] {
        let hop = bench.route(source, destination);
        bench.interface.observe(hop, PEER);
        bench.interface.doubt(hop);
        assert_eq!(bench.interface.resolve(hop), Resolution::Known(mac));
        assert_eq!(bench.interface.lookup(hop), Some(mac));
    }
    assert_eq!((bench.settle(), bench.interface.epoch()), (vec![], 0));
}

#[test]
fn only_our_addresses_and_groups_are_accepted_each_on_its_vlan() {
    const GROUP: &str = "239.1.2.3";
    let mut interface = Bench::with(&[address(OWN4), address(OWN6).with_vlan(VLAN)]).interface;
    interface.join(Some(VLAN), ip(GROUP)).unwrap();
    for (mac, vlan, to, expected) in [
        (OWN, None, OWN4, true),
        (OWN, Some(VLAN), OWN6, true),
        (group_mac(GROUP), Some(VLAN), GROUP, true),
        (OWN, Some(VLAN), GROUP, true),
        (OWN, Some(VLAN), OWN4, false),
        (OWN, None, OWN6, false),
        (OWN, None, PEER4, false),
        (PEER, None, OWN4, false),
        (MacAddr::BROADCAST, None, OWN4, false),
        (PEER, Some(VLAN), GROUP, false),
        (group_mac(GROUP), None, GROUP, false),
        (group_mac(GROUP), Some(VLAN), "238.1.2.3", false),
        (group_mac("ff02::1:ff00:2"), Some(VLAN), "ff02::1:ff00:2", false),
    ] {
        assert_eq!(interface.accepts(mac, vlan, ip(to)), expected, "{mac} {vlan:?} {to}");
    }
    interface.leave(Some(VLAN), ip(GROUP)).unwrap();
    assert!(!interface.accepts(group_mac(GROUP), Some(VLAN), ip(GROUP)));
}
