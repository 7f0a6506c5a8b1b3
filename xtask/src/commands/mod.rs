//! One module for each subcommand.

pub(crate) mod bench;
pub(crate) mod demo;
pub(crate) mod setup;
pub(crate) mod test;
