//! The options that `query` and `discover` share.

use std::time::Duration;

use bareverbs::Port;
use bareverbs::mad::Patience;

#[derive(clap::Args)]
pub(super) struct Asking {
    /// The local port to ask from [default: the first that is active].
    #[arg(short = 'P', long, value_parser = clap::value_parser!(u8).range(1..))]
    port: Option<u8>,
    /// How long each try of a request waits.
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 500)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=60_000))]
    wait: u64,
    /// How many tries follow the first.
    #[arg(long, default_value_t = 3)]
    retries: u8,
}

impl Asking {
    pub(super) fn port(&self) -> Option<Port> {
        self.port.map(Port::new)
    }

    pub(super) const fn patience(&self) -> Patience {
        Patience::new(Duration::from_millis(self.wait), self.retries)
    }
}
