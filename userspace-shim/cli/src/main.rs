//! The `bareverbs` command.

#![forbid(unsafe_code)]

mod card;
mod commands;
#[cfg(test)]
mod flags;
mod interrupt;
mod link;
mod managed;
mod output;
mod peer;
mod serve;
mod target;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;

use crate::commands::Command;
use crate::target::Target;

const BAD_ARGUMENTS: u8 = 2;
/// What a shell reports for a program that SIGPIPE ended.
const OUTPUT_CLOSED: u8 = 141;

/// Lists RDMA devices, follows their events, pings and measures peers, and explores fabrics.
#[derive(Parser)]
#[command(name = "bareverbs", version, arg_required_else_help = false)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

fn main() -> ExitCode {
    let outcome = match Arguments::try_parse() {
        Ok(Arguments { command, target }) => {
            target.resolve(matches!(command, Command::Run(_))).and_then(|it| command.run(&it))
        }
        Err(help) if matches!(help.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) => {
            output::line(format_args!("{}", help.to_string().trim_end()))
        }
        Err(error) => Err(output::Usage(summary(&error)).into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::Closed>() => OUTPUT_CLOSED.into(),
        Err(error) => {
            output::complain(&error);
            if error.is::<output::Usage>() { BAD_ARGUMENTS.into() } else { ExitCode::FAILURE }
        }
    }
}

/// clap's message on one line, without the usage that follows it.
fn summary(error: &clap::Error) -> String {
    let text = error.to_string();
    let is_message = |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
    let parts = text.trim_start_matches("error: ").split("\n\n").take_while(is_message);
    let flatten = |part: &str| part.split_whitespace().collect::<Vec<_>>().join(" ");
    parts.map(flatten).collect::<Vec<_>>().join("; ")
}
