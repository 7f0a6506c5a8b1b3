//! Two cards on a fabric: what the driver says of a path decides what arrives.

use std::net::IpAddr;

use bareverbs::Gid;
use bareverbs_connectx_model::Options;
use bareverbs_connectx_model::ifc::syndrome::*;
use bareverbs_connectx_model::ifc::*;
use bareverbs_hal::MacAddr;
use bareverbs_shim::sim::Fabric;

use crate::host::input;
use crate::rig::*;

const WRITE: u8 = 0x08;

struct Pair {
    fabric: Fabric,
    a: Node,
    b: Node,
}

impl Pair {
    fn new() -> Self {
        let fabric = Fabric::new(1);
        Self { a: Node::new(&fabric), b: Node::new(&fabric), fabric }
    }

    /// Writes 3000 bytes from `a`, which takes `mac` for that of `b`, whose context has `changes`.
    /// Gives how that ends.
    fn write(&mut self, mac: MacAddr, changes: &[(Field, u32)]) -> u8 {
        let Self { fabric, a, b } = self;
        let (mut from, to) = (a.create_qp(RC, &[]).unwrap(), b.create_qp(RC, &[]).unwrap());
        a.connect(&from, (b.ip, mac, to.number), &[]);
        b.connect(&to, a.at(&from), changes);
        a.data.write(0, [9; 3000]);
        b.data.write(2000, [0; 3000]);
        let remote = [&b.data.bus(2000).to_be_bytes()[..], &b.key.to_be_bytes(), &[0; 4]].concat();
        a.ring(from.post(WRITE, &[remote, a.bytes(0, 3000)].concat()));
        run(fabric, &[a, b]);
        let [(outcome, 0)] = a.take_cqes()[..] else { panic!("there must be one CQE") };
        assert_eq!(b.data.read(2000, 3000) == [9; 3000], outcome == SENT);
        assert_eq!((a.host.broken(), b.host.broken()), (vec![], vec![]));
        outcome
    }
}

#[test]
fn the_mac_the_psn_the_mtu_and_the_access_bits_all_matter() {
    let mut pair = Pair::new();
    let mac = pair.b.mac;
    assert_eq!(pair.write(mac, &[]), SENT);
    assert_eq!(pair.write(MacAddr::new([2, 0, 0, 0, 9, 9]), &[]), RETRY_EXCEEDED);
    assert_eq!(pair.write(MacAddr::BROADCAST, &[]), RETRY_EXCEEDED);
    assert_eq!(pair.write(mac, &[(qpc::NEXT_RCV_PSN, 0xff_fff0)]), RETRY_EXCEEDED);
    assert_eq!(pair.write(mac, &[(qpc::MTU, 2)]), REMOTE_INVALID_REQUEST);
    assert_eq!(pair.write(mac, &[(qpc::RWE, 0)]), REMOTE_INVALID_REQUEST);
    pair.b.key = pair.b.create_key(pair.b.pd, pair.b.data.bus(0), &[mkc::LW]);
    assert_eq!(pair.write(mac, &[]), REMOTE_ACCESS);
    assert_eq!(pair.b.eq.events(), [0x10, 0x10, 0x11]);
}

#[test]
fn ipv6_arrives_only_on_the_vlan_of_its_address() {
    let mut pair = Pair::new();
    pair.a.set_address("2001:db8::1".parse().unwrap(), Some(7));
    for (vlan, outcome) in [(Some(7), SENT), (Some(8), RETRY_EXCEEDED), (None, RETRY_EXCEEDED)] {
        pair.b.set_address("2001:db8::2".parse().unwrap(), vlan);
        assert_eq!(pair.write(pair.b.mac, &[]), outcome);
    }
}

#[test]
fn an_eswitch_manager_needs_its_mac_in_the_l2_table() {
    let mut pair = Pair::new();
    pair.b = Node::with(&pair.fabric, Options::default().with_eswitch_manager(true));
    assert_eq!(pair.write(pair.b.mac, &[]), RETRY_EXCEEDED);
    let mut command = input(opcode::SET_L2_TABLE_ENTRY, &set_l2_table_entry_in::LAYOUT, &[], &[]);
    set_l2_table_entry_in::MAC_ADDRESS.within_mut(&mut command)[2..8]
        .copy_from_slice(&pair.b.mac.octets());
    pair.b.host.run(&command).unwrap();
    assert_eq!(pair.write(pair.b.mac, &[]), SENT);
}

#[test]
fn a_groups_datagram_needs_the_attachment_the_vport_and_the_qkey() {
    let Pair { fabric, mut a, mut b } = Pair::new();
    let (mut from, mut to) = (a.looped(UD, &[]), b.looped(UD, &[]));
    let group: IpAddr = "239.1.2.3".parse().unwrap();
    (0..2).for_each(|_| to.receive(&b.bytes(0, 48)));
    let mut arrives = |b: &mut Node, qkey| {
        a.ring(from.post(
            SEND,
            &[vector((group, MacAddr::of_group(group), 0xff_ffff), qkey), a.bytes(0, 8)].concat(),
        ));
        run(&fabric, &[&a, b]);
        !b.take_cqes().is_empty()
    };
    let membership = |opcode| {
        let mut command =
            input(opcode, &attach_to_mcg_in::LAYOUT, &[(attach_to_mcg_in::QPN, to.number)], &[]);
        attach_to_mcg_in::MULTICAST_GID
            .set(&mut command, u128::from_be_bytes(Gid::from(group).octets()));
        command
    };
    b.host.run(&membership(opcode::ATTACH_TO_MCG)).unwrap();
    assert!(!arrives(&mut b, QKEY));
    b.set_vport(modify_nic_vport_field_select::PROMISC, nic_vport_context::PROMISC_MC);
    assert!(!arrives(&mut b, QKEY + 1));
    assert!(arrives(&mut b, QKEY));
    b.host.run(&membership(opcode::DETACH_FROM_MCG)).unwrap();
    assert!(!arrives(&mut b, QKEY));
}
