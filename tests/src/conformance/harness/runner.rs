//! Running cases one by one, and counting how they end.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::{Case, End, Outcome, Stop};
use crate::conformance::LinuxBug;

/// A pair of devices that can reach each other.
pub trait Backend {
    /// Opens both afresh, so that no case meets what another left behind.
    ///
    /// # Errors
    ///
    /// Any that keeps a device from opening. It fails the case.
    fn open(&mut self) -> anyhow::Result<[End; 2]>;

    /// Looks at what is left once both ends have been dropped.
    ///
    /// # Errors
    ///
    /// Any that should fail the case.
    fn close(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every check held.
    Passed,
    /// Every check held, but for those that these bugs break.
    LinuxBugs(BTreeSet<LinuxBug>),
    /// An end lacks this capability.
    Skipped(String),
    /// A check failed, or something panicked, as this says.
    Failed(String),
}

/// How many cases had each [`Verdict`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "each field is named for its verdict")]
pub struct Counts {
    pub passed: usize,
    pub linux_bugs: usize,
    pub skipped: usize,
    pub failed: usize,
}

/// Runs each of `cases`, whatever becomes of the others, and shows `report` its verdict.
pub fn run(
    backend: &mut dyn Backend,
    cases: &[Case],
    mut report: impl FnMut(&Case, &Verdict),
) -> Counts {
    let mut counts = Counts::default();
    for case in cases {
        let verdict = catching(|| run_one(backend, case)).unwrap_or_else(Verdict::Failed);
        *match verdict {
            Verdict::Passed => &mut counts.passed,
            Verdict::LinuxBugs(_) => &mut counts.linux_bugs,
            Verdict::Skipped(_) => &mut counts.skipped,
            Verdict::Failed(_) => &mut counts.failed,
        } += 1;
        report(case, &verdict);
    }
    counts
}

fn run_one(backend: &mut dyn Backend, case: &Case) -> Verdict {
    let [mut a, mut b] = match backend.open() {
        Ok(ends) => ends,
        Err(error) => return Verdict::Failed(format!("cannot open the ends: {error:#}")),
    };
    let outcome = (case.body)(&mut a, &mut b)
        .and_then(|()| check_nothing_is_left("a", &mut a))
        .and_then(|()| check_nothing_is_left("b", &mut b));
    let bugs = &a.bugs_seen.take() | &b.bugs_seen.take();
    drop((a, b));
    if let (Ok(()), Err(error)) = (&outcome, backend.close()) {
        return Verdict::Failed(format!("{error:#}"));
    }
    match outcome {
        Ok(()) if bugs.is_empty() => Verdict::Passed,
        Ok(()) => Verdict::LinuxBugs(bugs),
        Err(Stop { is_skip: true, reason }) => Verdict::Skipped(reason),
        Err(Stop { reason, .. }) => Verdict::Failed(reason),
    }
}

/// A completion or an event that the case did not take is one that it did not expect.
fn check_nothing_is_left(name: &str, end: &mut End) -> Outcome {
    end.device.poll(end.clock.now());
    // The case may have destroyed the CQ, or made it a raw one.
    let completion = end.device.poll_cq(end.cq).ok().flatten();
    let reason = match (completion, end.take_event()) {
        (Some(completion), _) => format!("end {name} was left with {completion:?}"),
        (_, Some(event)) => format!("end {name} was left with {event:?}"),
        (None, None) => return Ok(()),
    };
    Err(Stop { is_skip: false, reason })
}

/// Turns a panic into its place and message, and keeps it off the terminal.
fn catching<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    thread_local!(static MESSAGE: RefCell<Option<String>> = const { RefCell::new(None) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            MESSAGE.with_borrow_mut(|message| match message {
                Some(message) => *message += &panic.to_string(),
                None => usual(panic),
            });
        }));
    });
    MESSAGE.set(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    let message = MESSAGE.take().unwrap_or_default();
    result.map_err(|_| message)
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => write!(out, "ok"),
            Self::LinuxBugs(bugs) => write!(out, "ok but for Linux bugs {bugs:?}"),
            Self::Skipped(reason) => write!(out, "skipped: {reason}"),
            Self::Failed(reason) => write!(out, "FAILED\n    {}", reason.replace('\n', "\n    ")),
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, linux_bugs, skipped, failed } = self;
        write!(out, "{passed} passed, {linux_bugs} with Linux bugs, ")?;
        write!(out, "{skipped} skipped, {failed} failed")
    }
}
