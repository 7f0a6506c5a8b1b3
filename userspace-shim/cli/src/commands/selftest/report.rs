//! What the checks have found, as text or JSON.

use std::fmt::{self, Display};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::facts::Fact;
use crate::interrupt;
use crate::output::{Printable, counted, say};

/// Why a check cannot run on this device.
#[derive(Debug)]
pub(super) struct Skip(pub(super) String);

impl Display for Skip {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Skip {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Passed,
    Skipped(String),
    Failed(String),
}

impl From<Result<()>> for Verdict {
    fn from(outcome: Result<()>) -> Self {
        let text = |error| Printable(&format!("{error:#}")).to_string();
        match outcome {
            Ok(()) => Self::Passed,
            Err(error) if error.is::<Skip>() => Self::Skipped(text(error)),
            Err(error) => Self::Failed(text(error)),
        }
    }
}

impl Verdict {
    fn parts(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Passed => ("pass", None),
            Self::Skipped(reason) => ("skip", Some(reason)),
            Self::Failed(reason) => ("fail", Some(reason)),
        }
    }
}

pub(super) enum Entry {
    Facts(Vec<Fact>),
    Began(&'static str),
    Ended(Verdict),
}

/// The checks' way to the [`Report`].
pub(super) struct Journal(Sender<Entry>);

impl Journal {
    pub(super) const fn new(entries: Sender<Entry>) -> Self {
        Self(entries)
    }

    pub(super) fn describe(&self, facts: Vec<Fact>) {
        let _ = self.0.send(Entry::Facts(facts));
    }

    /// Says whether the check is still wanted.
    pub(super) fn begin(&self, check: &'static str) -> bool {
        self.0.send(Entry::Began(check)).is_ok() && !interrupt::has_come()
    }

    pub(super) fn end(&self, verdict: Verdict) {
        let _ = self.0.send(Entry::Ended(verdict));
    }
}

pub(super) struct Report {
    is_json: bool,
    facts: Vec<Fact>,
    pub(super) checks: Vec<(&'static str, Verdict)>,
}

impl Report {
    pub(super) const fn new(is_json: bool) -> Self {
        Self { is_json, facts: Vec::new(), checks: Vec::new() }
    }

    /// Takes entries until the journal is dropped, and says so. A check that is silent for `limit`
    /// fails and ends this early.
    pub(super) fn follow(&mut self, entries: &Receiver<Entry>, limit: Duration) -> Result<bool> {
        let mut current = "";
        loop {
            match entries.recv_timeout(limit) {
                Ok(Entry::Facts(facts)) => self.facts.extend(facts),
                Ok(Entry::Began(check)) => current = check,
                Ok(Entry::Ended(verdict)) => self.add(current, verdict)?,
                Err(RecvTimeoutError::Disconnected) => return Ok(true),
                Err(RecvTimeoutError::Timeout) => {
                    let reason = format!("a call has not returned after {limit:.0?}");
                    // The process must end even if nobody reads this.
                    let _ = self.add(current, Verdict::Failed(reason));
                    return Ok(false);
                }
            }
        }
    }

    /// Text is printed at once, in case the next check takes the machine down.
    fn add(&mut self, check: &'static str, verdict: Verdict) -> Result<()> {
        let is_first = self.checks.is_empty();
        self.checks.push((check, verdict.clone()));
        if self.is_json {
            return Ok(());
        } else if is_first {
            self.facts.iter().try_for_each(|fact| say!("{:<10}{}", fact.name, fact.text))?;
            say!("")?;
        }
        match verdict.parts() {
            (word, None) => say!("{word}  {check}"),
            (word, Some(reason)) => say!("{word}  {check}: {reason}"),
        }
    }

    /// Prints the rest, and gives an error unless every check has passed or been skipped.
    pub(super) fn finish(&self) -> Result<()> {
        let count = |word| self.checks.iter().filter(|(_, it)| it.parts().0 == word).count();
        let [passed, skipped, failed] = ["pass", "skip", "fail"].map(count);
        if self.checks.is_empty() {
            // The arguments were refused.
            return Ok(());
        } else if self.is_json {
            let facts = self.facts.iter().map(|fact| (fact.name.to_owned(), fact.value.clone()));
            let checks = self.checks.iter().map(|(name, verdict)| {
                let (result, reason) = verdict.parts();
                json!({ "name": name, "result": result, "reason": reason })
            });
            let mut object = Map::from_iter(facts);
            object.insert("checks".into(), checks.collect());
            let counts = [("passed", passed), ("skipped", skipped), ("failed", failed)];
            object.extend(counts.map(|(name, count)| (name.to_owned(), count.into())));
            say!("{:#}", Value::from(object))?;
        } else {
            say!("\n{passed} passed, {skipped} skipped, {failed} failed")?;
        }
        ensure!(failed == 0, "{} failed", counted(failed as u64, "check"));
        ensure!(!interrupt::has_come(), "interrupted before the last check");
        Ok(())
    }
}
