use std::fs::File;
use std::process::Stdio;

use crate::rig::Rig;

#[test]
fn bad_arguments_get_one_line_and_status_2() {
    let rig = Rig::new();
    for (arguments, wanted) in [
        ("", "subcommand"),
        ("pong", "'ping'"),
        ("ping", "<ADDRESS>"),
        ("ping 127.0.0", "expected an IP address"),
        ("ping 0.0.0.0", "one host"),
        ("ping \x1b[2J", "expected an IP address"),
        ("ping 127.0.0.1 --server", "cannot be used with"),
        ("ping 127.0.0.1 --size 22", "23 to 65535"),
        ("ping 127.0.0.1 --size 65536", "23 to 65535"),
        ("ping 127.0.0.1 --port 0", "--port"),
        ("ping 127.0.0.1 --count many", "--count"),
        ("ping 127.0.0.1 --timeout nan", "seconds"),
        ("ping 127.0.0.1 --addr 127.0.0.1", "the server's address"),
        ("ping --server --size 64", "cannot be used with"),
        ("ping --server --link qemu:a,b", "needs --addr"),
        ("info --link pigeon", "is not a link"),
        ("run --link vfio true", "not a card"),
        ("info --link vfio:big", "is not an MTU"),
        ("info --link vfio --addr 192.0.2.2", "needs --device"),
        ("stat --link vfio --device 03:00.0", "needs --addr"),
        ("selftest --link vfio --device 03:00.0 --addr 192.0.2.2 --pcap file", "--pcap cannot"),
        ("perf 127.0.0.1 --size 8388609", "--size"),
        ("perf 127.0.0.1 --op swap", "send, write, read"),
        ("perf 127.0.0.1 --count 1 --duration 1", "cannot be used with"),
    ] {
        let ended = rig.start_bare(arguments, Stdio::piped()).end();
        assert!(!ended.errors.concat().contains('\x1b'));
        assert_eq!(ended.failure(2, wanted), [""; 0]);
    }
}

#[test]
fn what_is_not_there_is_named() {
    let rig = Rig::new();
    for subcommand in ["devices", "info", "events", "ping --server", "perf 127.0.0.1"] {
        rig.start(&format!("{subcommand} --device absent0")).end().failure(1, "absent0");
    }
    rig.start("ping --server --pcap absent/file").end().failure(1, "absent/file");
    rig.start("ping --server --addr 192.0.2.99").end().failure(1, "not an address of this machine");
    rig.start("ping ::1").end().failure(1, "IPv6");
}

#[test]
fn a_missing_privilege_is_named() {
    // Some containers have no TAP driver, which is then what is missing.
    let wanted = if std::fs::exists("/dev/net/tun").unwrap() { "CAP_NET_ADMIN" } else { "TAP" };
    let arguments = "info --link tap --addr 192.0.2.99";
    Rig::new().start_bare(arguments, Stdio::piped()).end().failure(1, wanted);
}

#[test]
fn a_port_in_use_is_named() {
    let rig = Rig::new();
    let _first = rig.serve("ping");
    rig.start("perf --server").end().failure(1, "is in use on 127.0.0.1");
}

#[test]
fn an_absent_peer_is_given_up_on() {
    let rig = Rig::new();
    let clients = ["ping 127.0.0.1", "perf 127.0.0.1"].map(|arguments| rig.start(arguments));
    for client in clients {
        assert_eq!(client.end().failure(1, "no answer from 127.0.0.1"), [""; 0]);
    }
}

#[test]
fn a_peer_with_no_listener_refuses_at_once() {
    let rig = Rig::new();
    let _server = rig.serve("ping");
    rig.start_patient("ping 127.0.0.1 --port 9").end().failure(1, "nothing listens on that port");
}

#[test]
fn a_full_disk_is_a_failure() {
    let (rig, full) = (Rig::new(), File::create("/dev/full").unwrap());
    rig.start_into("info", full.into()).end().failure(1, "cannot write the output");
    rig.start("info --pcap /dev/full").end().failure(1, "capture");
}
