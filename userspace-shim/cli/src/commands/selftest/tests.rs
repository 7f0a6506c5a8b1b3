//! The self-test fails when the device does.

use std::net::UdpSocket;

use bareverbs::{Access, PortChange, Request};
use bareverbs_shim::{Options, SOFTWARE_ADAPTER};

use super::bench::{BLANK, Check, compare, contents};
use super::*;

const PATIENT: Duration = Duration::from_secs(60);
const HASTY: Duration = Duration::from_millis(50);

/// The software adapter, on a UDP port that the socket keeps from other tests.
fn adapter() -> (HostDevice, UdpSocket) {
    let port = UdpSocket::bind("127.254.0.1:0").unwrap();
    let link = format!("udp:{}", port.local_addr().unwrap().port()).parse().unwrap();
    (Options::new().with_link(link).open(SOFTWARE_ADAPTER).unwrap(), port)
}

fn verdict(timeout: Duration, check: Check) -> Verdict {
    let (mut device, _port) = adapter();
    let setting = Setting::find(&mut device, Port::FIRST, timeout).unwrap();
    Bench::run(&mut device, &setting, check).into()
}

#[track_caller]
fn assert_fails(verdict: &Verdict, wanted: &str) {
    assert!(matches!(verdict, Verdict::Failed(reason) if reason.contains(wanted)), "{verdict:?}");
}

#[test]
fn a_port_that_is_down_fails_and_nothing_that_needs_it_passes() {
    let ((mut device, _port), (entries, written)) = (adapter(), mpsc::channel());
    device.modify_port(Port::FIRST, &PortChange::ZERO.with_shut_down(true)).unwrap();
    examine(&mut device, Port::FIRST, HASTY, &Journal::new(entries));
    let mut report = Report::new(true);
    assert!(report.follow(&written, PATIENT).unwrap());
    let verdict = |name| &report.checks.iter().find(|check| check.0 == name).unwrap().1;
    assert_fails(verdict("port"), "it is Down");
    assert_eq!(*verdict("rc-send"), Verdict::Skipped("the port is not ready".into()));
}

#[test]
fn a_message_with_other_bytes_fails() {
    let verdict = verdict(PATIENT, |bench| {
        let pair @ [from, to] = bench.pair()?;
        bench.await_message(to, 4)?;
        let stray = bench.blank(4)?;
        drop(bench.perform(from, Request::send(stray))?);
        bench.exchange(pair, 4, None)
    });
    assert_fails(&verdict, "byte 0 of 4 in the message is 0xff");
}

#[test]
fn a_request_that_the_device_refuses_fails() {
    let verdict = verdict(PATIENT, |bench| {
        let ([side, _], target) = (bench.pair()?, bench.exposed(&[0], Access::REMOTE_READ)?);
        let data = bench.blank(1)?;
        drop(bench.perform(side, Request::write(data, target.remote()))?);
        compare("the target", &contents(&target)?, &[BLANK])
    });
    assert_fails(&verdict, "Write completed as RemoteAccessError");
}

#[test]
fn a_completion_that_never_comes_fails() {
    let verdict = verdict(HASTY, |bench| bench.pair().and_then(|[it, _]| bench.done(it).map(drop)));
    assert_fails(&verdict, "waiting for a completion");
}

#[test]
fn an_object_that_is_left_behind_fails() {
    let verdict = verdict(PATIENT, |bench| bench.blank(1).map(std::mem::forget));
    assert_fails(&verdict, "tearing down");
}

#[test]
fn a_call_that_never_returns_fails_its_check() {
    let ((entries, written), mut report) = (mpsc::channel(), Report::new(true));
    let journal = Journal::new(entries);
    journal.begin("stuck");
    assert!(!report.follow(&written, HASTY).unwrap());
    assert_eq!(report.checks[0].0, "stuck");
    assert_fails(&report.checks[0].1, "has not returned");
}
