use rustix::process::Signal;

use crate::rig::Rig;

fn last(lines: &[String]) -> &str {
    lines.last().unwrap()
}

#[test]
fn a_server_and_a_client_need_no_addresses() {
    let rig = Rig::new();
    let mut server = rig.start_patient("ping --server");
    assert_eq!(server.wait_for("listening"), "listening on 127.0.0.1:7174");

    let lines = rig.start_patient("ping 127.0.0.1").end().success();
    assert_eq!(lines.len(), 6);
    assert!(lines[4].starts_with("64 bytes from 127.0.0.1:7174: ping 4, "), "{lines:?}");
    assert!(lines[5].starts_with("5 pings of 64 bytes came back intact"), "{lines:?}");

    server.wait_for(": 5 pings");
    assert_eq!(last(&server.interrupt().success()), "served 5 pings");
}

#[test]
fn the_least_and_the_greatest_size_work_on_any_address_and_port() {
    let rig = Rig::new();
    let server = rig.serve("ping --addr 127.0.0.9 --port 9 --count 6");
    for size in [23, 65_535] {
        let arguments = format!("ping 127.0.0.9 --port 9 --count 3 --size {size} --quiet");
        let lines = rig.start_patient(&arguments).end().success();
        assert!(lines[0].starts_with(&format!("3 pings of {size} bytes")), "{lines:?}");
    }
    assert_eq!(last(&server.end().success()), "served 6 pings");
}

#[test]
fn two_commands_meet_on_qemus_sockets() {
    let (rig, piped) = (Rig::new(), std::process::Stdio::piped);
    let arguments = "ping --server --once --timeout 60 --link qemu:a,b --addr 192.0.2.1";
    let mut server = rig.start_bare(arguments, piped());
    server.wait_for("listening on 192.0.2.1:7174");
    let arguments = "ping 192.0.2.1 --size 5000 --timeout 60 --link qemu:b,a --addr 192.0.2.2";
    rig.start_bare(arguments, piped()).end().success();
    assert_eq!(last(&server.end().success()), "served 5 pings");
}

#[test]
fn an_interrupted_client_and_its_server_agree_on_the_count() {
    let rig = Rig::new();
    let server = rig.serve("ping --once");
    let mut client = rig.start_patient("ping 127.0.0.1 --count 0");
    client.wait_for("ping 10,");
    let lines = client.interrupt().success();
    let pings = lines.len() - 1;
    assert!(last(&lines).starts_with(&format!("{pings} pings of 64 bytes")), "{}", last(&lines));
    assert_eq!(last(&server.end().success()), format!("served {pings} pings"));
}

#[test]
fn a_client_that_vanishes_holds_up_nobody() {
    let rig = Rig::new();
    let server = rig.serve("ping");
    let mut doomed = rig.start_patient("ping 127.0.0.1 --count 0");
    doomed.wait_for("ping 1,");
    doomed.signal(Signal::KILL);
    rig.start_patient("ping 127.0.0.1").end().success();
    assert_eq!(server.signal(Signal::TERM).code, Some(0));
}

#[test]
fn a_server_gives_up_on_a_client_that_vanishes() {
    let rig = Rig::new();
    let mut server = rig.start("ping --server --once --timeout 2");
    server.wait_for("listening");
    let client = rig.start_patient("ping 127.0.0.1 --count 0 --quiet");
    server.wait_for("connected");
    client.signal(Signal::KILL);
    server.end().failure(1, "silent for 2s");
}

#[test]
fn a_client_whose_server_stops_says_so_and_sums_up() {
    let rig = Rig::new();
    let server = rig.serve("ping");
    let mut client = rig.start_patient("ping 127.0.0.1 --count 0");
    client.wait_for("ping 1,");
    server.interrupt().success();
    assert!(last(&client.end().failure(1, "disconnected")).contains("came back intact"));
}

#[test]
fn a_closed_output_ends_a_client_quietly() {
    let rig = Rig::new();
    let server = rig.serve("ping --once");
    for arguments in ["--help", "devices", "info", "events", "ping 127.0.0.1 -c 0 --timeout 60"] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut ended = rig.start_into(arguments, closed.into()).end();
        assert_eq!((ended.code, ended.errors.pop()), (Some(141), None), "{arguments}");
    }
    server.end().success();
}

#[test]
fn on_shared_memory_both_sides_have_one_address() {
    let rig = Rig::new();
    let start = |words| {
        let arguments = format!("ping {words} --timeout 60 --fabric ping-{}", std::process::id());
        rig.start_bare(&arguments, std::process::Stdio::piped())
    };
    let mut server = start("--server");
    server.wait_for("listening on 127.0.0.1:7174");
    assert_eq!(start("--server").end().code, Some(1));
    let lines = start("127.0.0.1 --size 65535").end().success();
    assert!(last(&lines).starts_with("5 pings of 65535 bytes came back intact"), "{lines:?}");
    assert!(server.wait_for(": 5 pings").contains("127.0.0.1:"));
}
