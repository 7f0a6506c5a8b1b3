//! The simulated fabric itself.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bareverbs::{ConnectParams, EventKind, Port, Status};
use bareverbs_hal::Link;
use bareverbs_shim::sim::{Fabric, Faults, Stats};
use pcap_file::DataLink;
use pcap_file::pcap::PcapReader;

use crate::packet::{Packet, is_roce};
use crate::support::{Pair, ms, pattern, status};

const BAD: Faults = Faults::new()
    .with_loss(0.05)
    .with_duplication(0.1)
    .with_reordering(0.2)
    .with_corruption(0.02)
    .with_busy_links(0.25);

#[derive(Clone, Default)]
struct File(Arc<Mutex<Vec<u8>>>);

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends a long message over a bad fabric, and gives the capture.
fn capture(seed: u64) -> (Vec<u8>, Stats) {
    let (mut pair, file) = (Pair::new(seed), File::default());
    pair.fabric.set_faults(BAD.with_flaps(ms(5000), ms(20)));
    pair.fabric.capture(file.clone()).unwrap();
    pair.connect(&ConnectParams::new());
    pair.b.receive(100_000);
    pair.a.send(&pattern(100_000, 1));
    pair.settle();
    assert_eq!(pair.b.arrived(), pattern(100_000, 1));
    pair.fabric.end_capture().unwrap();
    (file.0.lock().unwrap().clone(), pair.fabric.stats())
}

#[test]
fn a_seed_decides_every_byte_and_moment() {
    assert!(capture(1) == capture(1));
    assert!(capture(1).0 != capture(2).0);
}

#[test]
fn the_capture_reads_back_with_every_frame_sound_and_in_order() {
    let (file, stats) = capture(3);
    let mut reader = PcapReader::new(&file[..]).unwrap();
    assert_eq!(reader.header().datalink, DataLink::ETHERNET);
    let (mut times, mut carried) = (Vec::new(), 0);
    while let Some(record) = reader.next_packet() {
        let record = record.unwrap();
        times.push(record.timestamp);
        carried += if is_roce(&record.data) { Packet::parse(&record.data).body.len() } else { 0 };
    }
    assert!(times.is_sorted() && times.last() > Some(&Duration::ZERO) && carried > 100_000);
    assert!((stats.sent - stats.no_carrier..=stats.sent).contains(&(times.len() as u64)));
}

#[test]
fn a_capture_that_cannot_be_written_says_so_at_its_end() {
    let mut pair = Pair::new(1);
    pair.fabric.capture(io::Cursor::new([0; 100])).unwrap();
    pair.connect(&ConnectParams::new());
    assert!(pair.fabric.end_capture().is_err());
}

#[test]
fn each_fault_happens_about_as_often_as_was_asked() {
    let fabric = Fabric::new(1);
    let (mut from, mut to) = (fabric.link(1500), fabric.link(1500));
    fabric.set_faults(BAD);
    let frame = |serial: u32| [&[0xff; 6][..], &serial.to_be_bytes().repeat(2)].concat();
    let offered =
        (0..4000).map(|serial| from.transmit(14, |to| to.copy_from_slice(&frame(serial))));
    let refused = offered.filter(Result::is_err).count() as u64;
    fabric.run_for([], ms(1));
    let came: Vec<_> = std::iter::from_fn(|| to.receive(<[u8]>::to_vec)).collect();
    let damaged =
        came.iter().filter(|frame| frame[..6] != [0xff; 6] || frame[6..10] != frame[10..]);
    let stats = fabric.stats();
    assert_eq!((refused, damaged.count() as u64), (stats.refused, stats.corrupted));
    assert_eq!(came.len() as u64, stats.sent - stats.lost + stats.duplicated);
    assert!(!came.is_sorted_by_key(|frame| frame[10..].to_vec()));
    let Stats { lost, duplicated, reordered, corrupted, .. } = stats;
    for (count, mean) in
        [(refused, 1000), (lost, 150), (duplicated, 285), (reordered, 570), (corrupted, 57)]
    {
        assert!(count.abs_diff(mean) < mean / 3, "{stats:?}");
    }
}

#[test]
fn a_wait_for_what_cannot_happen_is_a_timeout() {
    let Pair { fabric, mut a, mut b } = Pair::connected();
    let cq = a.cq;
    assert_eq!(
        status(fabric.run_until([&mut a.node, &mut b.node], |[a, _]| a.poll_cq(cq))),
        Status::Timeout
    );
}

#[test]
fn a_node_that_was_left_out_catches_up_when_it_runs_again() {
    let mut pair = Pair::connected();
    pair.settle();
    pair.b.receive(4);
    pair.a.send(b"wake");
    pair.fabric.run_for([&mut pair.a.node], ms(1));
    pair.fabric.run_for([&mut pair.b.node], ms(1));
    assert_eq!(pair.b.arrived(), b"wake");

    pair.b.set_carrier(false);
    pair.fabric.run_for([&mut pair.a.node], ms(1));
    pair.fabric.run_for([&mut pair.b.node], ms(1));
    assert_eq!(pair.b.events(), [EventKind::PortError(Port::FIRST)]);
}
