//! The link of unix datagram sockets. A plain socket that only binds and sends stands in for QEMU.

use std::fs;
use std::os::unix::net::UnixDatagram;

use bareverbs::Mtu;
use bareverbs_hal::Link;
use bareverbs_shim::link::QemuLink;
use tempfile::TempDir;

use crate::frames::{A, B, PATIENCE, frame, is_readable, next, queue, send, settle, sleep_on};
use crate::namespace::alone;
use crate::node::{Node, exchange};

/// A directory whose path is short enough, whatever `TMPDIR` is.
pub(crate) fn sockets() -> TempDir {
    TempDir::new_in("/tmp").unwrap()
}

pub(crate) fn link(dir: &TempDir) -> QemuLink {
    QemuLink::open(dir.path().join("link"), dir.path().join("peer"), A, 1500).unwrap()
}

pub(crate) fn peer(dir: &TempDir) -> UnixDatagram {
    let path = dir.path().join("peer");
    _ = fs::remove_file(&path);
    let socket = UnixDatagram::bind(path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

fn datagram(socket: &UnixDatagram) -> Vec<u8> {
    let mut bytes = [0; 2000];
    let len = socket.recv(&mut bytes).unwrap();
    bytes[..len].to_vec()
}

#[test]
fn two_adapters_move_data_at_either_mtu() {
    for (option, mtu) in [("", Mtu::B1024), (",4200", Mtu::B4096)] {
        let dir = sockets();
        let dir = dir.path().display();
        let mut a = Node::open(&format!("qemu:{dir}/a,{dir}/b{option}"), "192.0.2.1");
        let mut b = Node::open(&format!("qemu:{dir}/b,{dir}/a{option}"), "192.0.2.2");
        assert_eq!(a.mtu(), mtu);
        exchange(&mut a, &mut b);
    }
}

#[test]
fn the_peer_may_start_late_and_restart() {
    alone(|| {
        let dir = sockets();
        let mut link = link(&dir);
        for round in 1..=3 {
            send(&mut link, &frame(B, 0, 100));
            assert_eq!(link.counters().dropped.unreachable, round);
            // The first of these finds no connection, and the second one to a dead socket.
            for seed in [1, 2] {
                let peer = peer(&dir);
                peer.send_to(&frame(A, seed, 1514), dir.path().join("link")).unwrap();
                assert_eq!(next(&mut link), frame(A, seed, 1514));
                send(&mut link, &frame(B, seed, 1514));
                assert_eq!(datagram(&peer), frame(B, seed, 1514));
            }
        }
        assert_eq!(link.counters().dropped.total(), 3);
    });
}

fn fill_up(link: &mut QemuLink) -> usize {
    let count = (0..5000).take_while(|&seed| queue(link, &frame(B, seed, 1000)).is_ok()).count();
    link.flush();
    assert_eq!((link.counters().busy, is_readable(link)), (1, false));
    count
}

#[test]
fn a_slow_peer_holds_the_link_back_and_loses_nothing() {
    let dir = sockets();
    let (mut link, peer) = (link(&dir), peer(&dir));
    let count = fill_up(&mut link);
    for seed in 0..count {
        if link.counters().sent == seed as u64 {
            sleep_on(&link);
            link.flush();
        }
        assert_eq!(datagram(&peer), frame(B, seed, 1000));
    }
    assert_eq!((link.counters().dropped.total(), is_readable(&link)), (0, false));
}

#[test]
fn a_slow_peer_that_dies_frees_the_link() {
    alone(|| {
        let dir = sockets();
        let (mut link, peer) = (link(&dir), peer(&dir));
        let count = fill_up(&mut link);
        assert!(queue(&mut link, &frame(B, 0, 1000)).is_err());
        drop(peer);
        sleep_on(&link);
        link.flush();
        assert_eq!(link.counters().sent + link.counters().dropped.unreachable, count as u64);
        assert!(is_readable(&link), "the refused transmit can now be tried again");
        settle(&mut link);
    });
}

#[test]
fn short_frames_are_padded_and_impossible_ones_counted() {
    let dir = sockets();
    let (mut link, peer) = (link(&dir), peer(&dir));
    for bytes in [vec![], vec![1; 13], vec![1; 1519], vec![1; 9000], frame(A, 0, 1518)] {
        peer.send_to(&bytes, dir.path().join("link")).unwrap();
        send(&mut link, &bytes);
    }
    assert_eq!((next(&mut link), datagram(&peer)), (frame(A, 0, 1518), frame(A, 0, 1518)));
    assert_eq!((link.counters().dropped.too_short, link.counters().dropped.too_long), (4, 4));
    send(&mut link, &frame(B, 0, 14));
    assert_eq!(datagram(&peer), [frame(B, 0, 14), vec![0; 46]].concat());
}

#[test]
fn it_replaces_a_dead_socket_and_removes_only_its_own() {
    alone(|| {
        let dir = sockets();
        let path = &dir.path().join("link");
        drop(UnixDatagram::bind(path).unwrap());
        drop(link(&dir));
        assert!(!path.exists());

        let first = link(&dir);
        fs::remove_file(path).unwrap();
        let _second = link(&dir);
        drop(first);
        assert!(path.exists());
    });
}
