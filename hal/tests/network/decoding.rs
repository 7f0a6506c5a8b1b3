//! Has tshark, which shares no code with the crate or these tests, decode each kind of frame.

use std::process::Command;
use std::time::Duration;

use bareverbs_hal::HostAddress;
use pcap_file::pcap::{PcapPacket, PcapWriter};

use crate::bench::*;
use crate::frames::*;

const IGMP: &str =
    "ip.ttl == 1 && ip.opt.ra == 0 && igmp.checksum.status == 1 && igmp.maddr == 239.1.2.3";
const MLD: &str = "ipv6.hlim == 1 && ipv6.opt.router_alert == 0 && ipv6.src == fe80::ff:fe00:2";
const DISCOVERY: &str = "ipv6.hlim == 255 && icmpv6.opt.linkaddr == 02:00:00:00:00:02";
const SOUND: &str = "!_ws.malformed && !(_ws.expert.severity >= warning) \
    && (arp || ip.checksum.status == 1 || icmpv6.checksum.status == 1)";

/// One frame of each kind, with a display filter that it must match.
fn samples(is_tagged: bool) -> Vec<(Vec<u8>, String)> {
    let vlan = is_tagged.then_some(VLAN);
    let own = [address(OWN4), address(OWN6), HostAddress::link_local(OWN)];
    let mut bench = Bench::with(&own.map(|own| vlan.map_or(own, |vlan| own.with_vlan(vlan))));
    let hear = |bench: &mut Bench, frame: &[u8]| {
        bench.interface.receive(&if is_tagged { tagged(7, frame) } else { frame.into() }).unwrap();
    };
    let mut samples = vec![];
    let mut expect = |bench: &mut Bench, filter: String| {
        let tag = if is_tagged { "vlan.id == 7" } else { "!vlan" };
        samples.push((bench.settle().remove(0), format!("{tag} && {filter}")));
    };

    bench.interface.resolve(bench.route(OWN4, PEER4));
    expect(&mut bench, format!("arp.opcode == 1 && arp.dst.proto_ipv4 == {PEER4}"));
    bench.interface.resolve(bench.route(OWN6, PEER6));
    expect(&mut bench, format!("{DISCOVERY} && icmpv6.nd.ns.target_address == {PEER6}"));
    let probe = Packet::discovery((PEER, "::"), to_group("ff02::1:ff00:2")).solicitation(OWN6, &[]);
    let advertised =
        format!("{DISCOVERY} && icmpv6.nd.na.target_address == {OWN6} && icmpv6.nd.na.flag");
    for (frame, filter) in [
        (
            arp_request((PEER, PEER4), OWN4),
            format!("arp.opcode == 2 && arp.src.proto_ipv4 == {OWN4}"),
        ),
        (peers_solicitation(), format!("{advertised} == 0x60000000")),
        (probe, format!("{advertised} == 0x20000000 && ipv6.dst == ff02::1")),
        (
            Packet::new((PEER, PEER4), (OWN, OWN4)).ping(&[0, 1, 0, 2, 3]),
            "icmp.type == 0 && icmp.seq == 2 && icmp.checksum.status == 1".into(),
        ),
        (
            Packet::new((PEER, PEER6), (OWN, OWN6)).ping(&[0, 1, 0, 2, 3]),
            "icmpv6.type == 129 && icmpv6.echo.sequence_number == 2".into(),
        ),
    ] {
        hear(&mut bench, &frame);
        expect(&mut bench, filter);
    }

    let (v4, v6) = ("239.1.2.3", "ff05::1:3");
    let igmp3 = |record| format!("{IGMP} && igmp.type == 0x22 && igmp.record_type == {record}");
    let mld2 = |record| {
        format!(
            "{MLD} && icmpv6.mldr.mar.multicast_address == {v6} && icmpv6.mldr.mar.record_type == {record}"
        )
    };
    let igmp = |kind| format!("{IGMP} && igmp.type == {kind}");
    let mld1 =
        |kind| format!("{MLD} && icmpv6.mld.multicast_address == {v6} && icmpv6.type == {kind}");
    for (group, query, [joined, member, left]) in [
        (v4, igmp_query(v4, 10, CURRENT), [4, 2, 3].map(igmp3)),
        (v6, mld_query(v6, 10, CURRENT), [4, 2, 3].map(mld2)),
        (v4, igmp_query(v4, 10, &[]), [igmp3(4), igmp(0x16), igmp(0x17)]),
        (v6, mld_query(v6, 10, &[]), [mld2(4), mld1(131), mld1(132)]),
    ] {
        bench.interface.join(vlan, ip(group)).unwrap();
        expect(&mut bench, joined);
        hear(&mut bench, &query);
        expect(&mut bench, member);
        bench.interface.leave(vlan, ip(group)).unwrap();
        expect(&mut bench, left);
    }
    hear(&mut bench, &igmp_query("0.0.0.0", 0, &[]));
    bench.interface.join(vlan, ip(v4)).unwrap();
    expect(&mut bench, igmp(0x12));
    samples
}

#[test]
#[ignore = "needs tshark"]
fn tshark_finds_the_expected_fields_in_every_kind_of_frame() {
    let samples = [samples(false), samples(true)].concat();
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/interface.pcap");
    let mut capture = PcapWriter::new(std::fs::File::create(path).unwrap()).unwrap();
    let mut clauses = vec![];
    for ((frame, filter), number) in samples.iter().zip(1..) {
        let len = frame.len().try_into().unwrap();
        capture.write_packet(&PcapPacket::new(Duration::ZERO, len, frame)).unwrap();
        clauses.push(format!("(frame.number == {number} && {filter})"));
    }
    let output = Command::new("tshark")
        .args([
            "-n",
            "-o",
            "ip.check_checksum:TRUE",
            "-T",
            "fields",
            "-e",
            "frame.number",
            "-r",
            path,
        ])
        .args(["-Y", &format!("{SOUND} && ({})", clauses.join(" || "))])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let matched = String::from_utf8(output.stdout).unwrap();
    for ((_, filter), number) in samples.iter().zip(1..) {
        assert!(matched.lines().any(|line| line.parse() == Ok(number)), "frame {number}: {filter}");
    }
}
