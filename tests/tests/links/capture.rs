//! Captures, and the UDP link between two processes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{env, iter};

use bareverbs_shim::link::{Capture, HostLink, UdpLink};
use pcap_file::DataLink;
use pcap_file::pcap::PcapReader;

use crate::frames::{A, B, frame, next, pattern, send};
use crate::namespace::only_this_test;
use crate::node::{Node, run_until};
use crate::qemu::{link, peer, sockets};

fn frames(path: &Path) -> Vec<Vec<u8>> {
    let mut file = PcapReader::new(File::open(path).unwrap()).unwrap();
    assert_eq!(file.header().datalink, DataLink::ETHERNET);
    let next = || {
        let packet = file.next_packet()?.unwrap();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        assert!(now.abs_diff(packet.timestamp) < Duration::from_secs(3600));
        Some(packet.data.into_owned())
    };
    iter::from_fn(next).collect()
}

#[test]
fn the_file_has_both_directions_after_every_burst() {
    let dir = sockets();
    let (path, peer) = (&dir.path().join("both.pcap"), peer(&dir));
    let mut link = Capture::create(link(&dir), path).unwrap();
    assert!(frames(path).is_empty());
    send(&mut link, &frame(B, 1, 1514));
    peer.send_to(&frame(A, 2, 60), dir.path().join("link")).unwrap();
    assert_eq!(next(&mut link), frame(A, 2, 60));
    assert_eq!(frames(path), [frame(B, 1, 1514), frame(A, 2, 60)]);
    link.end().unwrap();
}

#[test]
fn a_full_disk_ends_the_capture_but_not_the_link() {
    let dir = sockets();
    let _peer = peer(&dir);
    let mut link = Capture::new(link(&dir), io::Cursor::new([0; 100])).unwrap();
    (0..3).for_each(|seed| send(&mut link, &frame(B, seed, 100)));
    assert_eq!(link.inner().counters().sent, 3);
    assert_eq!(link.end().unwrap_err().kind(), ErrorKind::WriteZero);
}

const CAPTURE_TO: &str = "BAREVERBS_TEST_CAPTURE_TO";
const LEN: usize = 40 * 4096;

/// Takes one message, sends it back, and then idles.
fn echo(path: &Path) {
    let link = UdpLink::open([127, 0, 0, 3].into(), 0).unwrap();
    let port = link.local_addr().port();
    let link = HostLink::from(link).with_capture(path).unwrap();
    let mut node = Node::new(link, "127.0.0.3");
    let listener = node.listen();
    eprintln!("{port}");
    run_until([&mut node], |[node]| node.accept(listener).map(|_| node.post_recv(LEN)));
    let message = run_until([&mut node], |[node]| node.completion()).take_buffer().unwrap();
    node.post_send(&message);
    _ = run_until([&mut node], |[node]| node.completion());
    eprintln!("idle");
    run_until([&mut node], |_| None)
}

#[test]
fn a_process_that_is_killed_while_idle_leaves_a_whole_capture() {
    if let Some(path) = env::var_os(CAPTURE_TO) {
        return echo(path.as_ref());
    }
    let dir = sockets();
    let path = &dir.path().join("echo.pcap");
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(only_this_test()).env(CAPTURE_TO, path);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);

    let mut node = Node::open(&format!("udp:{}", lines.next().unwrap()), "127.0.0.4");
    let (endpoint, data) = (node.connect([127, 0, 0, 3].into()), pattern(0, LEN));
    node.post_recv(LEN);
    run_until([&mut node], |[node]| node.connected(endpoint));
    node.post_send(&data);
    for _ in 0..2 {
        assert!(
            *run_until([&mut node], |[node]| node.completion()).take_buffer().unwrap() == *data
        );
    }
    assert_eq!(lines.next().unwrap(), "idle");
    child.kill().unwrap();
    child.wait().unwrap();

    // Each packet has 54 bytes of headers, and the last byte of its source address at 29.
    let frames = frames(path);
    for (sender, payload) in
        [3, 4].into_iter().flat_map(|ip| iter::repeat(ip).zip(data.chunks(4096)))
    {
        assert!(
            frames.iter().any(|frame| frame[29] == sender && frame.get(54..4150) == Some(payload))
        );
    }
}
