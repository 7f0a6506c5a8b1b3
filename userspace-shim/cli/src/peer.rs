//! What the commands that have a client and a server share: their options, and a client's patience.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, anyhow};
use bareverbs::Status;
use bareverbs_shim::{AnyDevice, HostDevice};

use crate::interrupt;

/// How long an interrupted client waits for what is in flight.
const GRACE: Duration = Duration::from_millis(500);
const MAX_SECONDS: f64 = 86_400.0;

#[derive(clap::Args)]
pub(crate) struct Side {
    /// The server's IP address.
    #[arg(required_unless_present = "server", value_parser = unicast)]
    pub(crate) address: Option<IpAddr>,
    /// Be the server, until interrupted.
    #[arg(long, conflicts_with = "address")]
    server: bool,
    /// As the server, exit when the first client has ended.
    #[arg(long, conflicts_with = "address")]
    pub(crate) once: bool,
    /// Give up on a peer that is silent for this long.
    #[arg(long, value_name = "SECONDS", default_value = "4", value_parser = seconds)]
    pub(crate) timeout: Duration,
}

/// A client's server.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    pub(crate) timeout: Duration,
}

impl Side {
    /// `None` on the server.
    pub(crate) fn peer(&self, port: u16) -> Option<Peer> {
        self.address.map(|ip| Peer { address: (ip, port).into(), timeout: self.timeout })
    }
}

impl Peer {
    /// Waits for `ready` until the timeout, or for a moment once an interrupt has come.
    pub(crate) fn wait<T>(
        &self,
        device: &mut HostDevice,
        mut ready: impl FnMut(&mut AnyDevice) -> bareverbs::Result<Option<T>>,
    ) -> Result<T> {
        let found = device.wait(self.timeout, |device| ready(device).map(interrupt::or_stop));
        let found = found.and_then(|found| found.map_or_else(|| device.wait(GRACE, ready), Ok));
        found.map_err(|error| match error.status() {
            Status::Timeout if interrupt::has_come() => {
                anyhow!("interrupted with no answer from {}", self.address)
            }
            Status::Timeout => anyhow!("no answer from {} in {:?}", self.address, self.timeout),
            _ => self.blame(error),
        })
    }

    pub(crate) fn blame(&self, error: bareverbs::Error) -> anyhow::Error {
        anyhow!("{}: {error}", self.address)
    }
}

/// Parses the address of one host.
pub(crate) fn unicast(text: &str) -> Result<IpAddr, &'static str> {
    let address: IpAddr = text.parse().map_err(|_| "expected an IP address")?;
    let is_broadcast = matches!(address, IpAddr::V4(address) if address.is_broadcast());
    if address.is_unspecified() || address.is_multicast() || is_broadcast {
        return Err("expected the address of one host");
    }
    Ok(address)
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected 0.001 to 86400 seconds")
}
