//! `stat`, `query` and `discover` on the software adapter. `cargo xtask test` runs them on a fabric.

use serde_json::{Value, json};

use crate::rig::Rig;

const GUID: &str = "0000:7fff:fe00:0007";

fn run(rig: &Rig, arguments: &str) -> Vec<String> {
    rig.start(&format!("{arguments} --addr 127.0.0.7")).end().success()
}

fn parse(rig: &Rig, arguments: &str) -> Value {
    serde_json::from_str(&run(rig, arguments).concat()).unwrap()
}

#[test]
fn stat_shows_the_adapter_and_its_port() {
    let rig = Rig::new();
    let lines = run(&rig, "stat --device bareverbs0");
    assert_eq!((lines.len(), lines[0].as_str()), (17, "CA 'bareverbs0'"));
    for wanted in
        ["\t\tState: Active", "\t\tPort GUID: 0x00007ffffe000007", "\t\tLink layer: Ethernet"]
    {
        assert!(lines.iter().any(|line| line == wanted), "{lines:#?}");
    }
    assert_eq!(parse(&rig, "stat --json")[0]["ports"][0]["pkeys"], json!([0xffff]));
}

#[test]
fn query_asks_the_local_port() {
    let rig = Rig::new();
    let node = parse(&rig, "query node --json");
    assert_eq!((&node["node_guid"], &node["description"]), (&json!(GUID), &json!("bareverbs0")));
    assert_eq!(parse(&rig, "query port --route 0 --json")["active_mtu"], 4096);
    assert_eq!(run(&rig, "query pkeys"), ["pkey_table_len: 1", "pkeys:          0=0xffff"]);
    assert_eq!(parse(&rig, "query counters --json")["sent_packets"], 0);
}

#[test]
fn query_reads_the_counters_of_a_peer() {
    let rig = Rig::new();
    let _server = rig.serve("ping");
    let received = |what| {
        let counters = parse(&rig, &format!("query {what} --peer 127.0.0.1 --wait 60000 --json"));
        counters["received_packets"].clone()
    };
    assert_eq!(["counters", "extended-counters"].map(received), [1, 2]);
    let missing = "query counters --peer 127.0.0.1 --of-port 2 --wait 60000";
    rig.start(missing).end().failure(1, "a field or the modifier");
}

#[test]
fn discover_finds_the_adapter_alone_in_each_format() {
    let rig = Rig::new();
    let table = run(&rig, "discover");
    assert_eq!(table[1], format!("{GUID}  CA    1      0    0      bareverbs0"));
    assert_eq!(table.last().unwrap(), "1 node, 0 links");
    assert_eq!(parse(&rig, "discover --format json")[0]["ports"][0]["port_guid"], GUID);
    assert_eq!(run(&rig, "discover --format graphviz").len(), 3);
}

#[test]
fn what_cannot_be_asked_is_refused_in_one_line() {
    let rig = Rig::new();
    for (arguments, code, wanted) in [
        ("query node --lid 3", 1, "on Ethernet, an SMP reaches only its own port"),
        ("query port --route 0,1", 1, "on Ethernet, an SMP reaches only its own port"),
        ("query counters --lid 3", 1, "on Ethernet"),
        ("query port --of-port 2", 1, "a field or the modifier"),
        ("query path", 1, "no subnet manager"),
        ("query node --port 2", 1, "has no port 2"),
        ("query counters --peer 127.0.0.9 --wait 1 --retries 0", 1, "did not answer"),
        ("query node --route 1,2", 2, "such as 0,1,3"),
        ("query node --lid 0", 2, "--lid"),
        ("query node --lid 1 --route 0", 2, "cannot be used with"),
        ("query node --peer 127.0.0.1", 2, "only counters"),
        ("discover --window 17", 2, "--window"),
        ("stat --device absent0", 1, "absent0"),
        ("discover --device absent0", 1, "absent0"),
    ] {
        rig.start(arguments).end().failure(code, wanted);
    }
}
