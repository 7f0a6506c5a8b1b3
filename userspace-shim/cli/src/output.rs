//! Printing that cannot panic, and cannot be used to drive a terminal.

use std::fmt::{self, Display, Write as _};
use std::io::{self, ErrorKind, Write as _};

use anyhow::{Context, Result};

/// Prints a line as `println!` does, but gives an error where that would panic.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::output::line(format_args!($($format)*))
    };
}

pub(crate) use say;

pub(crate) fn line(text: fmt::Arguments<'_>) -> Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        outcome => outcome.context("cannot write the output"),
    }
}

/// Reports an error, with its causes, in one line.
pub(crate) fn complain(error: &anyhow::Error) {
    let text = format!("bareverbs: {}\n", Printable(&format!("{error:#}")));
    // There is nowhere left to report a failure of this.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Whoever read the output has gone.
#[derive(Debug)]
pub(crate) struct Closed;

impl Display for Closed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the output is closed")
    }
}

impl std::error::Error for Closed {}

/// What is wrong with the arguments.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Text from outside, shown with its control and other invisible characters escaped.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '\'' | '"' => out.write_char(character),
            _ => write!(out, "{}", character.escape_debug()),
        })
    }
}

/// A number of things, such as `1 ping` or `2 pings`.
pub(crate) fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_drive_a_terminal_is_escaped() {
        let shown = |text| Printable(text).to_string();
        assert_eq!(shown("mlx5_0 'é' \"1.2\""), "mlx5_0 'é' \"1.2\"");
        assert_eq!(shown("\x1b[2J\r\n\u{9b}\u{202e}"), r"\u{1b}[2J\r\n\u{9b}\u{202e}");
    }
}
