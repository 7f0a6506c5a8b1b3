//! The wire format against frames that other implementations sent.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::vec::Vec;
use std::{eprintln, vec};

use pcap_file::pcap::PcapReader;

use bareverbs_hal::Icrc;
use zerocopy::IntoBytes;

use super::{Bth, Headers, Kind, Outline};
use crate::counters::Dropped;

fn in_package(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn frames(capture: &Path) -> Vec<Vec<u8>> {
    let mut reader = PcapReader::new(File::open(capture).unwrap()).unwrap();
    std::iter::from_fn(|| Some(reader.next_packet()?.unwrap().data.into_owned())).collect()
}

fn linux_frames() -> Vec<Vec<u8>> {
    let files = in_package("captures").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let captures: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "pcap")).collect();
    assert_eq!(captures.len(), 12);
    captures.iter().flat_map(|path| frames(path)).collect()
}

fn parse(frame: &[u8]) -> Result<Outline, Dropped> {
    Outline::parse(frame, Icrc::Checked, |_| true)
}

/// Parses `frame`, which checks its ICRC, and encodes it again over junk.
fn round_trip(frame: &[u8]) -> Kind {
    let packet = parse(frame).unwrap().packet(frame).unwrap();
    let headers = Headers {
        bth: *packet.bth,
        deth: packet.deth(),
        reth: packet.reth(),
        atomic: packet.atomic(),
        aeth: packet.aeth(),
        original: packet.original(),
        word: packet.word(),
    };
    let (payload, len) = (packet.payload, packet.payload.len());
    let prefix = packet.envelope.prefix(headers.form(len)).unwrap();
    let mut again = vec![0xa5; prefix.frame_len()];
    prefix
        .emit(&mut again, (&headers, len), Icrc::Checked, |to| to.copy_from_slice(payload))
        .unwrap();
    assert_eq!(again, frame);
    packet.kind()
}

#[test]
fn every_frame_from_linux_parses_and_encodes_to_the_same_bytes() {
    use Kind::*;
    let kinds: Vec<_> = linux_frames().iter().map(|frame| round_trip(frame)).collect();
    for kind in [Send, Write, ReadRequest, ReadResponse, Ack, AtomicAck, CompareSwap, FetchAdd] {
        assert!(kinds.contains(&kind), "no capture has a {kind:?}");
    }
}

#[test]
fn a_congestion_notification_from_a_connectx_does_too() {
    let capture = in_package("../../../shared/captures/public_connectx4_cnp.pcap");
    if !capture.exists() {
        return eprintln!(
            "skipped: {} is Scapy's, and is not in this repository",
            capture.display()
        );
    }
    let kinds: Vec<_> = frames(&capture).iter().map(|frame| round_trip(frame)).collect();
    assert_eq!(kinds, [Kind::Congestion]);

    let frame = &frames(&capture)[0];
    let theirs = parse(frame).unwrap().packet(frame).unwrap();
    assert_eq!(Bth::cnp(theirs.bth.pkey(), theirs.bth.qpn()).as_bytes(), theirs.bth.as_bytes());
}

#[test]
fn a_frame_cut_anywhere_is_malformed() {
    for frame in linux_frames() {
        for len in 0..frame.len() {
            assert_eq!(parse(&frame[..len]).unwrap_err(), Dropped::Malformed);
        }
    }
}

#[test]
fn only_the_variant_fields_can_change_unnoticed() {
    for mut frame in linux_frames() {
        // The MAC addresses; over IPv6 the class, flow label and hop limit, which have no checksum;
        // the UDP checksum; and the congestion byte.
        let variant: &[usize] =
            if frame[12] == 0x08 { &[40, 41, 46] } else { &[14, 15, 16, 17, 21, 60, 61, 66] };
        for index in 0..frame.len() {
            frame[index] ^= 1;
            let unnoticed = parse(&frame).is_ok();
            assert_eq!(unnoticed, index < 12 || variant.contains(&index), "byte {index}");
            frame[index] ^= 1;
        }
    }
}

#[test]
fn an_earlier_frames_outline_lets_no_damage_through() {
    for mut frame in linux_frames() {
        let outline = parse(&frame).unwrap();
        let passes =
            |frame: &[u8]| outline.fits(frame) && outline.check(frame, Icrc::Checked).is_ok();
        assert!(passes(&frame) && !passes(&frame[..frame.len() - 1]));
        for index in 0..frame.len() {
            frame[index] ^= 1;
            assert!(!passes(&frame), "byte {index}");
            frame[index] ^= 1;
        }
    }
}
