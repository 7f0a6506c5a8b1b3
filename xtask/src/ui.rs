//! What xtask shows while it works.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const MAX_LOG_CHARS: usize = 100;

pub(crate) fn heading(text: &str) {
    eprintln!("==> {text}");
}

pub(crate) fn note(text: &str) {
    eprintln!("    {text}");
}

pub(crate) fn error(error: &anyhow::Error) {
    eprintln!("error: {error:#}");
}

/// Announces slow, silent work. A terminal shows a spinner until the result is dropped.
#[must_use]
pub(crate) fn busy(text: &str) -> ProgressBar {
    heading(text);
    let style = ProgressStyle::with_template("    {spinner} {elapsed}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Shows a machine's output, each line under the machine's name.
pub(crate) fn log(machine: &str, text: &str) {
    for line in text.lines() {
        eprintln!("{machine:>9} | {line}");
    }
}

/// The same, with long lines shortened.
pub(crate) fn log_briefly(machine: &str, text: &str) {
    text.lines().for_each(|line| log(machine, &abbreviate(line)));
}

/// Shortens a line that is mostly payload.
pub(crate) fn abbreviate(line: &str) -> String {
    match line.char_indices().nth(MAX_LOG_CHARS) {
        Some((cut, _)) => format!("{}... ({} more bytes)", &line[..cut], line.len() - cut),
        None => line.to_owned(),
    }
}
