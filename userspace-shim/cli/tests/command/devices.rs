use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::Rig;

fn parse(lines: &[String]) -> Value {
    serde_json::from_str(&lines.concat()).unwrap()
}

#[test]
fn devices_lists_the_software_adapter_first() {
    let rig = Rig::new();
    let lines = rig.start_bare("devices", Stdio::piped()).end().success();
    assert_eq!(lines[0], "    device          \t   node GUID");
    assert_eq!(lines[2], "    bareverbs0      \t00007ffffe000001");
    let listed = parse(&rig.start("devices --json --addr 127.0.0.7").end().success());
    assert_eq!(listed[0], json!({ "name": "bareverbs0", "node_guid": "0000:7fff:fe00:0007" }));
}

#[test]
fn info_shows_a_device_that_is_chosen_by_its_guid() {
    let lines = Rig::new().start("info --device 0000:7fff:fe00:0001").end().success();
    assert_eq!(lines[0], "hca_id:\tbareverbs0");
    for wanted in ["\tnode_guid:\t\t\t0000:7fff:fe00:0001", "\t\t\tstate:\t\t\tPORT_ACTIVE (4)"] {
        assert!(lines.iter().any(|line| line == wanted), "{lines:#?}");
    }
    assert!(!lines.concat().contains("max_qp"));
}

#[test]
fn info_as_json_has_the_limits_and_the_gids() {
    let info = parse(&Rig::new().start("info --json --addr 127.0.0.7").end().success());
    let port = &info[0]["ports"][0];
    assert_eq!((&info[0]["name"], &info[0]["max_qp"]), (&json!("bareverbs0"), &json!(256)));
    assert_eq!((&port["state"], &port["active_mtu"]), (&json!("PORT_ACTIVE"), &json!(4096)));
    assert_eq!(port["gids"], json!([{ "index": 1, "gid": "::ffff:127.0.0.7" }]));
}

#[test]
fn events_and_info_leave_the_default_address_to_a_server() {
    let rig = Rig::new();
    let mut events = rig.start("events");
    assert_eq!(events.wait_for("watching"), "watching bareverbs0 port 1, which is Active");
    let _server = rig.serve("ping");
    rig.start("info").end().success();
    assert_eq!(events.interrupt().success()[1..], ["saw 0 events"]);
}

#[test]
fn a_repeated_sigterm_does_not_cut_the_ending_short() {
    let rig = Rig::new();
    let mut events = rig.start("events");
    events.wait_for("watching");
    assert_eq!(events.pester(Signal::TERM).success()[1..], ["saw 0 events"]);
}
