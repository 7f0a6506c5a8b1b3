//! `selftest`, on the software adapter.

use serde_json::{Value, json};

use crate::rig::Rig;

#[test]
fn all_passes_but_what_the_adapter_lacks() {
    let output = Rig::new().start_patient("selftest").end().success();
    let has = |start: &str| output.iter().any(|line| line.starts_with(start));
    let head = ["version", "os", "kernel", "device", "firmware", "port", "limits", "flags"];
    assert!(head.into_iter().all(has) && has("pass  rc-atomics"), "{output:#?}");
    assert!(has("skip  lanes: the device lacks LANES"), "{output:#?}");
    assert_eq!(output.last().unwrap(), "24 passed, 1 skipped, 0 failed");
}

#[test]
fn json_has_the_facts_and_each_check() {
    let output = Rig::new().start_patient("selftest --json").end().success();
    let report: Value = serde_json::from_str(&output.concat()).unwrap();
    assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(report["device"]["name"], "bareverbs0");
    assert_eq!(report["port"]["state"], "Active");
    assert!(report["flags"].as_array().unwrap().contains(&"UD".into()));
    assert_eq!(report["checks"][0], json!({ "name": "open", "result": "pass", "reason": null }));
    let counts = ["passed", "skipped", "failed"].map(|name| report[name].as_u64().unwrap());
    assert_eq!((counts, report["checks"].as_array().unwrap().len()), ([24, 1, 0], 25));
}

#[test]
fn a_failure_is_in_the_report_and_in_the_exit_status() {
    for (arguments, wanted) in [
        ("--port 2", "fail  open: the device has no port 2"),
        // The check's message is held back for longer than this.
        ("--timeout 0.001", "fail  cq-arming: "),
        ("--pcap no/such/file", "fail  open: "),
    ] {
        let output = Rig::new().start(&format!("selftest {arguments}")).end().failure(1, "failed");
        assert!(output[0].starts_with("version"), "{output:#?}");
        assert!(output.iter().any(|line| line.starts_with(wanted)), "{output:#?}");
    }
}

#[test]
fn bad_arguments_get_no_report() {
    let ended = Rig::new().start_bare("selftest --link tap", std::process::Stdio::piped()).end();
    assert!(ended.failure(2, "needs --addr").is_empty());
}
