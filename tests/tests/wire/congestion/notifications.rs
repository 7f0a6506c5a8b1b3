//! ECN bits and congestion notifications on the wire.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use bareverbs::{
    Access, AckTimeout, ConnectParams, Inline, MigrationState, Port, Psn, QpAttr, QpConfig,
    QpState, QpType, Request, Status,
};
use bareverbs_hal::{HostAddress, VlanId};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Bottleneck, Fabric, Faults};

use crate::packet::*;
use crate::script::*;
use crate::support::*;

const ECT: u8 = 0b10;
const CE: u8 = 0b11;

fn configured(config: &Config) -> Script {
    let mut script = Script::neighbours(config, JUMBO);
    script.side.modify(&script.rtr());
    script.side.modify(&Script::rts());
    script
}

fn marked(script: &Script, packet: &Packet) -> Vec<u8> {
    edited(&script.frame(packet), |frame| frame[IP + 1] = CE)
}

/// A write of no bytes, which needs no key.
fn empty_write(psn: u32) -> Packet {
    packet(WRITE_ONLY, psn).reth(THERE, 0)
}

/// `packet`, marked, from another partition and from another address.
fn strangers(script: &mut Script, packet: &Packet) -> [Vec<u8>; 2] {
    let other_partition = edited(&marked(script, packet), |frame| frame[BTH + 3] = 0x01);
    script.swap_peers();
    let other_address = marked(script, packet);
    script.swap_peers();
    [other_partition, other_address]
}

/// Repeats `frame` for long enough to bring a QP that heeds it to the slowest rate.
fn nag(script: &mut Script, frame: &[u8]) {
    for _ in 0..300 {
        script.inject(frame);
        script.wait(ms(1));
    }
}

/// How many packets of a send of 32 come at once.
fn burst(script: &mut Script) -> usize {
    script.side.send(&pattern(32 * MTU, 1));
    script.hear().len()
}

#[test]
fn only_connected_qps_that_control_congestion_are_ecn_capable() {
    for (is_on, class, sent) in [(true, 0, ECT), (true, 0x6b, 0x6a), (false, 0x68, 0x68)] {
        let mut script = Script::neighbours(&CONFIG.with_congestion_control(is_on), JUMBO);
        let (rtr, path) = (script.rtr(), script.rtr().path());
        script.side.modify(&rtr.with_path(path.with_grh(path.grh().with_traffic_class(class))));
        script.side.modify(&Script::rts());
        script.side.send(b"connected");
        let queried = script.side.query_qp(script.side.qp).unwrap();
        assert_eq!(queried.path().grh().traffic_class(), class);
        assert_eq!(script.frames(MOMENT)[0][IP + 1], sent);

        script.side.switch_to_ud();
        let to = script.side.destination(script.link.ip(), rtr.destination_qpn());
        script.side.post(Request::send_to(Inline(b"datagram"), to));
        assert_eq!(script.frames(MOMENT)[0][IP + 1], 0);
    }
}

#[test]
fn a_marked_packet_is_executed_and_answered_with_a_cnp() {
    let mut script = Script::connected();
    script.side.receive(8);
    script.inject(&marked(&script, &packet(SEND_ONLY, IN).bytes(b"marked")));
    let [notification, ack] = script.frames(MOMENT).try_into().unwrap();
    assert_eq!((Packet::parse(&notification), Packet::parse(&ack)), (cnp(), answer(ACK, IN, 1)));
    assert_eq!(notification[BTH..BODY], [CNP, 0, 0xff, 0xff, 0x40, 0x12, 0x34, 0x56, 0, 0, 0, 0]);
    assert_eq!((notification[IP + 1], ack[IP + 1]), (48 << 2 | ECT, ECT));
    assert_eq!(script.side.arrived(), b"marked");
}

#[test]
fn a_qp_sends_one_cnp_in_each_interval_in_the_class_that_is_set() {
    let mut script = configured(&CONFIG.with_cnp_interval(ms(1)).with_cnp_traffic_class(0x23));
    let mut frames = Vec::new();
    for psn in IN..IN + 20 {
        script.inject(&marked(&script, &empty_write(psn)));
        frames.extend(script.frames(MOMENT));
    }
    let cnps = frames.iter().filter(|frame| frame[BTH] == CNP);
    assert_eq!(cnps.map(|frame| frame[IP + 1]).collect::<Vec<_>>(), [0x20 | ECT; 4]);
    let counters = script.side.counters();
    assert_eq!((counters.marked, counters.cnps_sent), (20, 4));
}

#[test]
fn marks_count_on_responses_and_out_of_sequence_but_not_on_acknowledgements() {
    let mut script = Script::connected();
    script.side.post(Request::read((), THERE));
    script.side.send(b"x");
    script.hear();
    for (packet, answers) in [
        (packet(RESPONSE_ONLY, OUT).aeth(ACK, 1), vec![cnp()]),
        (answer(ACK, OUT + 1, 2), vec![]),
        (empty_write(IN + 1), vec![cnp(), answer(NAK_SEQUENCE, IN, 0)]),
    ] {
        script.inject(&marked(&script, &packet));
        assert_eq!(script.hear(), answers);
    }
    assert_eq!(script.side.statuses(), [Status::Success; 2]);
}

#[test]
fn a_cnp_waits_for_a_link_that_is_busy() {
    let mut script = Script::connected();
    script.inject(&marked(&script, &empty_write(IN)));
    script.fabric.set_faults(Faults::new().with_busy_links(1.0));
    assert_eq!(script.hear(), []);
    script.fabric.set_faults(Faults::new());
    assert_eq!(script.hear(), [cnp(), answer(ACK, IN, 1)]);
}

#[test]
fn marks_and_cnps_from_a_stranger_change_nothing() {
    let mut script = Script::connected();
    for frame in strangers(&mut script, &empty_write(IN)) {
        script.inject(&frame);
        assert_eq!(script.hear(), []);
    }
    strangers(&mut script, &cnp()).iter().for_each(|frame| nag(&mut script, frame));
    let counters = script.side.counters();
    assert_eq!((counters.dropped.bad_pkey, counters.dropped.wrong_peer), (301, 301));
    assert_eq!((counters.marked, counters.cnps_received, burst(&mut script)), (0, 0, 32));
}

#[test]
fn with_control_off_marks_and_cnps_change_nothing() {
    let mut script = configured(&CONFIG.with_congestion_control(false));
    script.inject(&marked(&script, &empty_write(IN)));
    assert_eq!(script.hear(), [answer(ACK, IN, 1)]);
    let frame = script.frame(&cnp());
    nag(&mut script, &frame);
    assert_eq!((script.side.counters().dropped.bad_opcode, burst(&mut script)), (300, 32));
}

/// It sends nothing twice, though the script acknowledges nothing.
fn slowed() -> Script {
    let mut script = Script::tuned(|rts| rts.with_ack_timeout(AckTimeout::NEVER));
    let frame = script.frame(&cnp());
    nag(&mut script, &frame);
    assert_eq!(script.side.counters().cnps_received, 300);
    script
}

#[test]
fn a_slowed_qp_spaces_its_packets_and_asks_for_an_ack_of_each() {
    let mut script = slowed();
    script.side.send(&pattern(32 * MTU, 1));
    let frames = script.frames(ms(5));
    assert!((3..16).contains(&frames.len()), "{} packets", frames.len());
    assert!(frames.iter().all(|frame| asks_for_ack(frame)));
    assert_eq!(frames.len() + script.wait(ms(50)).len(), 32);
}

#[test]
fn a_slowed_qp_spaces_its_responses_and_requests_but_not_its_acknowledgements() {
    let mut script = slowed();
    script.side.send(&pattern(32 * MTU, 1));
    script.hear();
    for (psn, messages) in (IN..).zip(1..4) {
        assert!(script.say([empty_write(psn)]).contains(&answer(ACK, psn, messages)));
    }
    let memory = script.side.exposed(&pattern(32 * MTU, 2), Access::REMOTE_READ);
    script.inject(&script.frame(&packet(READ, IN + 3).reth(memory.remote(), 32 * 256)));
    let is_response = |packet: &Packet| packet.opcode >= RESPONSE_FIRST;
    let (responses, requests): (Vec<_>, _) = script.wait(ms(5)).into_iter().partition(is_response);
    assert!([&responses, &requests].iter().all(|packets| (3..16).contains(&packets.len())));
    assert_eq!(responses.len() + script.wait(ms(50)).into_iter().filter(is_response).count(), 32);
}

#[test]
fn a_uc_qp_notifies_and_slows_down_too() {
    let mut script = Script::neighbours(&CONFIG, JUMBO);
    let (rtr, side) = (script.rtr(), &mut script.side);
    side.qp = side.node.create_qp(&QpConfig::new(QpType::Uc, side.pd, side.cq, SIZES)).unwrap();
    for change in [QpAttr::init(Port::FIRST), rtr, QpAttr::ready_to_send(Psn::new(OUT))] {
        side.modify(&change.only_for(QpType::Uc));
    }
    script.inject(&marked(&script, &packet(UC | WRITE_ONLY, IN).reth(THERE, 0)));
    assert_eq!(script.hear(), [cnp()]);
    let frame = script.frame(&cnp());
    nag(&mut script, &frame);
    let at_once = burst(&mut script);
    assert!(at_once < 4 && script.side.statuses().is_empty());
    assert_eq!(at_once + script.wait(ms(50)).len(), 32);
    assert_eq!(script.side.statuses(), [Status::Success]);
}

#[test]
fn a_second_of_quiet_or_a_reset_lifts_the_limit() {
    let mut script = slowed();
    script.wait(Duration::from_secs(1));
    assert_eq!(burst(&mut script), 32);

    let mut script = slowed();
    script.side.modify(&QpAttr::to(QpState::Reset));
    script.say([cnp()]);
    assert_eq!(script.side.counters().dropped.wrong_state, 1);
    for change in [QpAttr::init(Port::FIRST), script.rtr(), Script::rts()] {
        script.side.modify(&change);
    }
    assert_eq!(burst(&mut script), 32);
}

#[test]
fn a_peer_that_sends_nothing_but_cnps_is_given_up_on() {
    let mut script = Script::tuned(|rts| rts.with_retry_count(1));
    script.side.send(b"x");
    let frame = script.frame(&cnp());
    nag(&mut script, &frame);
    assert_eq!(script.side.statuses(), [Status::RetryExceeded]);
    assert!(script.side.counters().early_retries > 0);
}

#[test]
fn a_cnp_shortens_the_wait_for_packets_that_are_on_their_way() {
    let mut script = Script::connected();
    script.side.send(b"lost");
    let sent = script.hear();
    script.say([cnp()]);
    assert_eq!(script.wait(TIMEOUT / 64), sent);
}

#[test]
fn a_cnp_does_not_arm_an_alternate_path() {
    let mut script = Script::connected();
    let rearm = QpAttr::to(QpState::Rts)
        .with_alternate_path(script.rtr().path())
        .with_migration_state(MigrationState::Rearm);
    script.side.modify(&rearm);
    script.say([cnp()]);
    let state = script.side.query_qp(script.side.qp).unwrap().migration_state();
    assert_eq!((script.side.counters().cnps_received, state), (1, MigrationState::Rearm));
}

/// Sends a message through a port that marks, by each version of IP with and without a VLAN tag.
fn congest_every_network(fabric: &Fabric) {
    for (prefix, vlan) in
        [("10.0.0.", None), ("10.0.1.", Some(7)), ("fd00::", None), ("fd01::", Some(7))]
    {
        let [mut a, mut b] = [1, 2].map(|host| {
            let address: HostAddress = format!("{prefix}{host}/24").parse().unwrap();
            let address = vlan.and_then(VlanId::new).map_or(address, |it| address.with_vlan(it));
            let mut side = Side::on(fabric.node_with(&CONFIG.with_addresses(2), 1500).unwrap());
            side.view().add_address(Port::FIRST, address).unwrap();
            Side { ip: address.ip(), ..side }
        });
        let (listener, address) = b.listening(1);
        a.dial(address, &ConnectParams::new());
        let nodes = [&mut a.node, &mut b.node];
        let passive = fabric.run_until(nodes, |[_, b]| b.next_request(listener)).unwrap();
        b.node.accept(passive, b.qp, &ConnectParams::new()).unwrap();
        fabric.run_for([&mut a.node, &mut b.node], ms(10));

        let port = Bottleneck::new(100_000_000, 1 << 20).with_marking(0, 0);
        b.view().link().set_bottleneck(Some(port));
        b.receive(3000);
        a.send(&pattern(3000, 1));
        fabric.run_for([&mut a.node, &mut b.node], ms(10));
        assert_eq!(b.arrived(), pattern(3000, 1));
        // The first packet finds the queue empty.
        assert_eq!((b.counters().marked, a.counters().cnps_received), (2, 2), "{address}");
    }
}

#[test]
fn marks_and_cnps_cross_ipv4_ipv6_and_vlans() {
    let fabric = Fabric::new(1);
    congest_every_network(&fabric);
    assert_eq!(fabric.stats().marked, 8);
}

#[test]
#[ignore = "needs tshark"]
fn tshark_finds_the_expected_fields_in_every_cnp() {
    let (fabric, path) = (Fabric::new(1), concat!(env!("CARGO_TARGET_TMPDIR"), "/cnps.pcap"));
    fabric.capture(File::create(path).unwrap()).unwrap();
    congest_every_network(&fabric);
    fabric.end_capture().unwrap();
    let filter = "infiniband.bth.opcode == 0x81 && infiniband.bth.psn == 0 && udp.length == 40 \
        && infiniband.bth.p_key == 0xffff && (!vlan || vlan.priority == 6) && !_ws.malformed \
        && (ip.dsfield == 0xc2 && ip.checksum.status == 1 || ipv6.tclass == 0xc2)";
    let output = Command::new("tshark")
        .args(["-n", "-o", "ip.check_checksum:TRUE", "-r", path, "-Y", filter])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 8);
}
