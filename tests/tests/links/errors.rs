//! What a user is told when a link cannot be opened.

use std::fmt::Debug;
use std::io::ErrorKind::{
    self, AddrInUse, AddrNotAvailable, AlreadyExists, InvalidInput, NotFound, PermissionDenied,
    ResourceBusy, Unsupported,
};
use std::{fs, io};

use bareverbs_hal::MacAddr;
use bareverbs_shim::link::{
    Capture, HostLink, LinkSpec, PacketLink, QemuLink, TapLink, UdpLink, XdpLink,
};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::CapabilitySet;

use crate::frames::A;
use crate::namespace::{
    NEEDS_NOTHING, NEEDS_TAP, NEEDS_VETH, in_namespace, run, veth_pair, without,
};
use crate::node::open;
use crate::qemu::{link, sockets};
use crate::xdp::with_xdp;

const FREE: &str = "192.0.2.2";

#[track_caller]
fn refused(result: io::Result<impl Debug>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert!(message.contains(words) && !message.contains('\n'), "{message}");
    assert_eq!(error.kind(), kind, "{message}");
}

const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<(HostLink, Capture<UdpLink>, TapLink, PacketLink, XdpLink, QemuLink)>();
};

#[test]
fn a_spec_prints_as_it_was_written() {
    for text in
        ["udp", "udp:9", "tap", "tap:t0", "packet", "packet:eth0.5", "qemu:a,/b:c", "qemu:a,b,4200"]
            .into_iter()
            .chain(["xdp", "xdp:eth0", "xdp:eth0,3", "xdp:a,b,0"])
    {
        let spec: LinkSpec = text.parse().unwrap();
        assert_eq!((&*spec.to_string(), spec.uses_host_address()), (text, text.starts_with("udp")));
    }
}

#[test]
fn a_bad_spec_is_told_what_a_good_one_looks_like() {
    let cases: [(&[&str], &str); 7] = [
        (
            &["", "tcp", "UDP", "udp\n", ":"],
            "is not a link: give shm[:FABRIC], udp[:PORT], tap[:NAME],",
        ),
        (&["udp:", "udp:0", "udp:65536", "udp:x"], "is not a UDP port: give 1 to 65535"),
        (
            &["tap:", "packet:", "tap:sixteen-letters!", "tap:a/b", "packet:a\0"],
            "use 1 to 15 bytes",
        ),
        (
            &["qemu", "qemu:a", "qemu:a,", "qemu:,b", "qemu:a,b,c", "qemu:a,b,99,"],
            "give qemu:LOCAL,REMOTE",
        ),
        (&["xdp:", "xdp:,1", "xdp:a/b,1"], "use 1 to 15 bytes"),
        (&["xdp:a,", "xdp:a,b", "xdp:a,-1", "xdp:a,65536"], "is not a queue: give its number"),
        (&["qemu:a,b,67", "qemu:a,b,9217"], "cannot be the MTU: give 68 to 9216"),
    ];
    for (texts, words) in cases {
        texts.iter().for_each(|text| refused(text.parse::<LinkSpec>(), InvalidInput, words));
    }
}

#[test]
fn no_link_takes_an_address_that_one_station_cannot_have() {
    in_namespace(NEEDS_NOTHING, || {
        for spec in ["udp", "tap", "packet", "xdp", "qemu:/nowhere/a,/nowhere/b"] {
            for address in ["0.0.0.0", "224.0.0.1", "255.255.255.255", "::", "ff02::1"] {
                refused(open(spec, address), InvalidInput, "is no single host");
            }
        }
        for spec in ["udp", "packet", "xdp"] {
            refused(
                open(spec, "::1"),
                Unsupported,
                "::1 is IPv6, which only the shm, tap and qemu",
            );
        }
        let (everyone, words) = (MacAddr::BROADCAST, "is a multicast address");
        refused(TapLink::open(None, everyone), InvalidInput, words);
        refused(PacketLink::open("lo", everyone), InvalidInput, words);
        refused(XdpLink::open("lo", 0, everyone), InvalidInput, words);
        refused(QemuLink::open("/nowhere/a", "/nowhere/b", everyone, 1500), InvalidInput, words);
    });
}

#[test]
fn udp_says_what_is_wrong_with_its_address_or_port() {
    in_namespace(NEEDS_NOTHING, || {
        refused(open("udp", FREE), AddrNotAvailable, "192.0.2.2 is not an address of this machine");
        let _first = open("udp", "127.0.0.1").unwrap();
        refused(open("udp", "127.0.0.1"), AddrInUse, "UDP port 4791 is in use on 127.0.0.1");
        let low = without(CapabilitySet::NET_BIND_SERVICE, || open("udp:80", "127.0.0.1"));
        refused(low, PermissionDenied, "UDP port 80 needs CAP_NET_BIND_SERVICE");
    });
}

#[test]
fn tap_says_why_it_cannot_have_an_interface() {
    in_namespace(NEEDS_TAP, || {
        let unprivileged = |spec| without(CapabilitySet::NET_ADMIN, move || open(spec, FREE));
        refused(unprivileged("tap"), PermissionDenied, "making a TAP needs CAP_NET_ADMIN");
        refused(unprivileged("tap:t0"), PermissionDenied, "`ip tuntap add t0 mode tap user $USER`");
        let _first = open("tap:t0", FREE).unwrap();
        refused(open("tap:t0", FREE), ResourceBusy, "another program has the TAP t0");
        refused(open("tap:lo", FREE), InvalidInput, "lo is not a single-queue TAP");
    });
}

#[test]
fn tap_says_when_the_interface_is_another_users() {
    // Only real root can name another user.
    const THEIRS: &str = "ip tuntap add theirs mode tap user 1234";
    in_namespace(THEIRS, || {
        run(THEIRS);
        let theirs = without(CapabilitySet::NET_ADMIN, || open("tap:theirs", FREE));
        refused(theirs, PermissionDenied, "the TAP theirs is another user's");
    });
}

#[test]
fn packet_says_why_it_cannot_have_an_interface() {
    in_namespace(NEEDS_VETH, || {
        veth_pair(1500);
        let unprivileged = without(CapabilitySet::NET_RAW, || open("packet:left", FREE));
        refused(unprivileged, PermissionDenied, "a packet socket needs CAP_NET_RAW");
        refused(open("packet:eth9", FREE), NotFound, "there is no interface eth9");
        refused(open("packet:lo", FREE), InvalidInput, "lo is not Ethernet");
        for address in [FREE, "127.0.0.1"] {
            refused(open("packet", address), NotFound, "name one with packet:INTERFACE");
        }
        run("ip address add 192.0.2.1/24 dev left");
        for spec in ["packet", "packet:left"] {
            refused(open(spec, "192.0.2.1"), AddrInUse, "is the host's own address on left");
        }
        run("ip address add 192.0.2.3/24 dev right");
        refused(open("packet", FREE), InvalidInput, "have a subnet that holds 192.0.2.2: name one");
    });
}

#[test]
fn xdp_says_why_it_cannot_have_an_interface() {
    with_xdp(|| {
        veth_pair(1500);
        let lacking = |capabilities| without(capabilities, || open("xdp:left", FREE));
        for needed in [CapabilitySet::NET_RAW, CapabilitySet::NET_ADMIN, CapabilitySet::BPF] {
            let unprivileged = lacking(needed | CapabilitySet::SYS_ADMIN);
            refused(unprivileged, PermissionDenied, "needs CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF");
        }
        refused(open("xdp:eth9", FREE), NotFound, "there is no interface eth9");
        refused(open("xdp:lo", FREE), InvalidInput, "lo is not Ethernet");
        refused(open("xdp", FREE), NotFound, "name one with xdp:INTERFACE");
        refused(open("xdp:left,9999", FREE), InvalidInput, "left has no queue 9999");
        let first = open("xdp:left", FREE).unwrap();
        refused(open("xdp:left", "192.0.2.3"), ResourceBusy, "left has an XDP program already");
        drop(first);
        setrlimit(Resource::Memlock, Rlimit { current: Some(1 << 20), maximum: Some(1 << 20) })
            .unwrap();
        refused(
            lacking(CapabilitySet::IPC_LOCK),
            PermissionDenied,
            "locks 12 MiB: raise `ulimit -l`",
        );
        run("ip address add 192.0.2.1/24 dev left");
        refused(open("xdp", "192.0.2.1"), AddrInUse, "is the host's own address on left");
    });
}

#[test]
fn qemu_says_what_is_wrong_with_a_path() {
    let dir = sockets();
    let at = |name: &str| dir.path().join(name);
    let open = |local: &str, remote: &str| QemuLink::open(at(local), at(remote), A, 1500);
    let longest = "x".repeat(107 - at("").as_os_str().len());
    open(&longest, "peer").unwrap();
    let too_long = &format!("{longest}x");
    refused(open(too_long, "peer"), InvalidInput, "has 108 bytes, and a socket's path at most 107");
    refused(open("link", too_long), InvalidInput, "give a shorter one");
    refused(open("link", "./link"), InvalidInput, "is both ends of the link");
    refused(open("a\0", "peer"), InvalidInput, "cannot name a socket");
    refused(open("missing/link", "peer"), NotFound, "does not exist: make it first");

    let _live = link(&dir);
    refused(open("link", "peer"), AddrInUse, "is in use by another program");
    fs::write(at("notes"), "keep").unwrap();
    refused(open("notes", "peer"), AlreadyExists, "exists and is not a socket");
    assert!(at("link").exists() && fs::read(at("notes")).unwrap() == b"keep");
}

#[test]
fn a_capture_that_cannot_be_written_is_refused_at_once() {
    let dir = sockets();
    let missing = HostLink::from(link(&dir)).with_capture(dir.path().join("missing/a.pcap"));
    refused(missing, NotFound, "missing/a.pcap\": No such file");
    refused(Capture::create((), "/dev/full"), ErrorKind::StorageFull, "cannot write a capture to");
}
