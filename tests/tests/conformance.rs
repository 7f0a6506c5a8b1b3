//! The conformance suite on the software adapter, and checks that its harness can fail.

use bareverbs::{Capabilities, QpAttr, QpState};
use bareverbs_tests::conformance::backends::Simulated;
use bareverbs_tests::conformance::{
    Backend, Case, Counts, End, LinuxBug, Outcome, Verdict, cases, needs, run, until,
};

type Body = fn(&mut End, &mut End) -> Outcome;

const BUG: LinuxBug = LinuxBug::ALL[0].0;

/// The first end claims to be Soft-RoCE.
struct Pretender;

impl Backend for Pretender {
    fn open(&mut self) -> anyhow::Result<[End; 2]> {
        Simulated.open().map(|[a, b]| [a.on_soft_roce(), b])
    }
}

fn verdicts(bodies: &[Body]) -> (Vec<Verdict>, Counts) {
    let cases: Vec<_> =
        bodies.iter().map(|&body| Case { module: "", function: "", body }).collect();
    let mut verdicts = Vec::new();
    let counts = run(&mut Pretender, &cases, |_, verdict| verdicts.push(verdict.clone()));
    (verdicts, counts)
}

fn failure(body: Body) -> String {
    match verdicts(&[body]).0.remove(0) {
        Verdict::Failed(reason) => reason,
        other => panic!("the case did not fail: {other}"),
    }
}

#[test]
fn the_software_adapter_conforms() {
    let counts = run(&mut Simulated, &cases(&[]), |case, verdict| {
        if *verdict != Verdict::Passed {
            println!("{} ... {verdict}", case.name());
        }
    });
    assert!(counts.passed > 0 && counts.failed == 0, "{counts}");
}

#[test]
fn a_failure_or_a_panic_does_not_stop_the_other_cases() {
    let (_, counts) =
        verdicts(&[|_, _| panic!(), |a, _| Ok(a.device.destroy_pd(a.pd)?), |_, _| Ok(())]);
    assert_eq!(counts, Counts { passed: 1, failed: 2, ..Counts::default() });
}

#[test]
fn a_failure_names_its_place_in_the_case() {
    assert!(failure(|a, _| Ok(a.device.destroy_pd(a.pd)?)).contains(file!()));
    let timeout = failure(|a, b| until(a, b, "Godot", |_, _| None));
    assert!(timeout.contains(file!()) && timeout.contains("Godot"), "{timeout}");
}

#[test]
fn a_completion_that_the_case_did_not_take_fails_it() {
    let reason = failure(|_, b| {
        b.device.modify_qp(b.qp, &QpAttr::to(QpState::Error))?;
        Ok(b.device.post_recv(b.qp, (), 0)?)
    });
    assert!(reason.contains("Flushed"), "{reason}");
}

#[test]
fn a_skip_names_the_missing_flags() {
    let (verdicts, _) = verdicts(&[|a, _| needs(a, Capabilities::all())]);
    let [Verdict::Skipped(reason)] = &verdicts[..] else { panic!("{verdicts:?}") };
    let present = Simulated.open().unwrap()[0].attr.capabilities();
    let named: Vec<_> = reason.split([' ', ',']).collect();
    for (name, flag) in Capabilities::all().iter_names() {
        assert_eq!(named.contains(&name), !present.contains(flag), "{name} in {reason:?}");
    }
}

#[test]
fn a_linux_bug_needs_its_symptom_on_soft_roce_and_is_counted_apart() {
    let (_, counts) = verdicts(&[
        |a, b| {
            assert!(!a.shows(BUG, false) && !b.shows(BUG, true));
            Ok(())
        },
        |a, _| {
            assert!(a.shows(BUG, true));
            Ok(())
        },
    ]);
    assert_eq!(counts, Counts { passed: 1, linux_bugs: 1, ..Counts::default() });
}

#[test]
fn a_linux_bug_hides_no_other_failure() {
    let reason = failure(|a, _| panic!("after the bug: {}", a.shows(BUG, true)));
    assert!(reason.contains("after the bug: true"), "{reason}");
}

#[test]
fn filters_pick_cases_by_any_part_of_their_names() {
    let picked = cases(&["rping::".into(), "no such case".into()]);
    assert!(!picked.is_empty() && picked.iter().all(|case| case.module.ends_with("::rping")));
}

#[test]
fn the_manual_lists_every_linux_bug() {
    let manual = include_str!("../../docs/conformance.md");
    for (bug, reason) in LinuxBug::ALL {
        assert!(manual.contains(&format!("| `{bug:?}` | {reason} |")), "{bug:?}");
    }
}
