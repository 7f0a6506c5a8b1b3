use std::fs::File;
use std::path::Path;

use pcap_file::pcap::PcapReader;

use crate::rig::Rig;

const READ_REQUEST: u8 = 12;
const WRITE_ONLY: u8 = 10;
const DATAGRAM: u8 = 100;

/// The opcode of each RoCE packet. A record that is cut short is a failure.
fn opcodes(path: &Path) -> Vec<u8> {
    let (mut reader, mut opcodes) = (PcapReader::new(File::open(path).unwrap()).unwrap(), vec![]);
    while let Some(packet) = reader.next_packet() {
        let frame = packet.unwrap().data;
        opcodes.extend((frame[12..14] == [8, 0]).then(|| frame[42]));
    }
    opcodes
}

#[test]
fn an_interrupt_leaves_complete_captures_at_both_ends() {
    let rig = Rig::new();
    let mut server = rig.serve("ping --pcap server.pcap");
    let mut client = rig.start_patient("ping 127.0.0.1 --count 0 --pcap client.pcap");
    client.wait_for("ping 10,");
    let pings = client.interrupt().success().len() - 1;
    server.wait_for(" pings");
    server.interrupt().success();

    for name in ["client.pcap", "server.pcap"] {
        let opcodes = opcodes(&rig.path(name));
        for wanted in [READ_REQUEST, WRITE_ONLY] {
            assert!(opcodes.iter().filter(|&&opcode| opcode == wanted).count() >= pings, "{name}");
        }
        assert_eq!(opcodes.last(), Some(&DATAGRAM), "{name} lacks the disconnect");
    }
}

#[test]
fn every_subcommand_takes_a_capture() {
    let rig = Rig::new();
    rig.start("devices --pcap 0").end().success();
    rig.start("info --pcap 1").end().success();
    let mut events = rig.start("events --pcap 2");
    events.wait_for("watching");
    events.interrupt().success();
    rig.serve("perf --pcap 3").interrupt().success();
    for name in ["0", "1", "2", "3"] {
        assert_eq!(opcodes(&rig.path(name)), [0u8; 0]);
    }
}
