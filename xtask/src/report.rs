//! The steps of a test run. A failure does not end the run, so one run shows all that is wrong.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::ui;

pub(crate) struct Report {
    start: Instant,
    steps: Mutex<Vec<Step>>,
}

struct Step {
    name: String,
    error: Option<String>,
    time: Duration,
}

impl Report {
    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), steps: Mutex::default() }
    }

    pub(crate) fn step<T>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Option<T> {
        ui::heading(&format!("Step: {name}"));
        let start = Instant::now();
        let product = work().inspect_err(ui::error);
        let error = product.as_ref().err().map(|error| format!("{error:#}"));
        let step = Step { name: name.to_owned(), error, time: start.elapsed() };
        self.steps.lock().unwrap_or_else(PoisonError::into_inner).push(step);
        product.ok()
    }

    /// Shows each step, and then each error again, since the output of two jobs is hard to search.
    pub(crate) fn finish(&self) -> Result<()> {
        let steps = self.steps.lock().unwrap_or_else(PoisonError::into_inner);
        ui::heading("Summary");
        let row = |verdict: &str, name: &str, time: Duration| {
            ui::note(&format!("{verdict:<7}{name:<28}{:>6.1} s", time.as_secs_f64()));
        };
        for Step { name, error, time } in steps.iter() {
            row(if error.is_none() { "ok" } else { "FAILED" }, name, *time);
        }
        row("", "in all", self.start.elapsed());
        let errors = steps.iter().filter_map(|step| Some((&step.name, step.error.as_ref()?)));
        let failed = errors.map(|(name, error)| ui::note(&format!("{name}: {error}"))).count();
        ensure!(failed == 0, "{failed} of {} steps failed", steps.len());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;
    use crate::schedule::side_by_side;

    #[test]
    fn a_failure_in_either_job_fails_the_run() {
        let report = Report::new();
        let failing = || report.step::<()>("second", || bail!("planted"));
        assert_eq!(side_by_side(|| report.step("first", || Ok(1)), failing), (Some(1), None));
        assert_eq!(report.finish().unwrap_err().to_string(), "1 of 2 steps failed");
    }
}
