//! `bareverbs ping`, on the rping example.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bareverbs::Listener;
use bareverbs_examples::rping::{Client, DEFAULT_PORT, Event, SIZES, Server};
use bareverbs_shim::{AnyDevice, HostDevice};

use crate::interrupt;
use crate::output::{counted, say};
use crate::peer::{Peer, Side};
use crate::serve::{self, Session, Step};
use crate::target::{Purpose, Target};

const DEFAULT_COUNT: u32 = 5;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    side: Side,
    /// The server's RDMA port.
    #[arg(short, long, default_value_t = DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// How many pings to make (default 5) or to serve (default 0); 0 is until interrupted.
    #[arg(short, long)]
    count: Option<u32>,
    /// The bytes in a ping: 23 to 65535.
    #[arg(short, long, default_value_t = 64, value_parser = size, conflicts_with = "server")]
    size: usize,
    /// Print only the summary, not each ping.
    #[arg(short, long, conflicts_with = "server")]
    quiet: bool,
}

fn size(text: &str) -> Result<usize, String> {
    let size = text.parse().ok().filter(|size| SIZES.contains(size));
    size.ok_or_else(|| format!("expected {} to {} bytes", SIZES.start(), SIZES.end()))
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    if let Some(peer) = arguments.side.peer(arguments.port) {
        let purpose = Purpose::Connect(peer.address.ip());
        return target.run(purpose, |device| ping(device, peer, arguments));
    }
    let address = (target.listening_address()?, arguments.port).into();
    let quota = arguments.count.filter(|&count| count > 0).map(u64::from);
    target
        .run(Purpose::Serve, |device| serve::run::<Server>(device, address, &arguments.side, quota))
}

fn ping(device: &mut HostDevice, peer: Peer, arguments: &Arguments) -> Result<()> {
    let count = match arguments.count.unwrap_or(DEFAULT_COUNT) {
        0 => u32::MAX,
        count => count,
    };
    let client = Client::connect(device, peer.address, arguments.size, count);
    let mut client = client.map_err(|error| peer.blame(error))?;
    let mut times = Times::default();
    let mut outcome = exchange(device, peer, &mut client, count, |time| {
        times.record(time);
        let (size, round, time) = (arguments.size, times.count - 1, millis(time));
        if arguments.quiet {
            return Ok(());
        }
        say!("{size} bytes from {}: ping {round}, {time:.3} ms", peer.address)
    });
    if times.count > 0 {
        outcome = outcome.and(times.summarise(arguments.size));
    }
    outcome?;
    ensure!(times.count > 0, "interrupted before any ping came back");
    if !interrupt::has_come() {
        // Every ping is in, so a server that does not answer the goodbye fails nothing.
        let _ = peer.wait(device, |device| client.step(device));
    }
    Ok(client.close(device)?)
}

/// Makes the pings. An interrupt takes effect between two of them, so the server sees a good end.
fn exchange(
    device: &mut HostDevice,
    peer: Peer,
    client: &mut Client,
    count: u32,
    mut on_ping: impl FnMut(Duration) -> Result<()>,
) -> Result<()> {
    let mut left = count;
    while left > 0 && !interrupt::has_come() {
        let start = Instant::now();
        if let Event::Pinged { .. } = peer.wait(device, |device| client.step(device))? {
            left -= 1;
            on_ping(start.elapsed())?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Times {
    count: u32,
    least: Duration,
    most: Duration,
    total: Duration,
}

impl Times {
    fn record(&mut self, time: Duration) {
        self.least = if self.count == 0 { time } else { self.least.min(time) };
        self.most = self.most.max(time);
        self.total += time;
        self.count += 1;
    }

    fn summarise(&self, size: usize) -> Result<()> {
        let [least, mean, most] = [self.least, self.total / self.count, self.most].map(millis);
        let pings = counted(self.count.into(), "ping");
        say!(
            "{pings} of {size} bytes came back intact: min/mean/max {least:.3}/{mean:.3}/{most:.3} ms"
        )
    }
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

impl Session for Server {
    const MAX: usize = 32;
    const UNIT: &str = "ping";

    fn new(listener: Listener) -> Self {
        Self::new(listener)
    }

    fn step(&mut self, device: &mut AnyDevice) -> bareverbs::Result<Option<Step>> {
        Ok(self.step(device)?.map(|event| match event {
            Event::Connected { peer } => Step::Accepted(peer),
            Event::Pinged { .. } => Step::Worked(1),
            Event::Finished { pings } => {
                Step::Finished { summary: counted(pings.into(), "ping"), is_client_done: true }
            }
            _ => Step::Worked(0),
        }))
    }

    fn close(self, device: &mut AnyDevice) -> bareverbs::Result<()> {
        self.close(device)
    }
}
