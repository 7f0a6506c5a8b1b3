//! `bareverbs perf`

mod client;
mod protocol;
mod queues;
mod server;
mod tape;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bareverbs_shim::HostDevice;
use clap::{ValueEnum, value_parser};
use hdrhistogram::Histogram;

use self::client::{Client, Limit};
use self::protocol::{MAX_DEPTH, MAX_SIZE, Measure, Operation, Plan, max_depth};
use self::server::Server;
use crate::output::say;
use crate::peer::{Peer, Side, seconds};
use crate::target::{Purpose, Target};
use crate::{interrupt, serve};

const DEFAULT_PORT: u16 = 7175;
/// Messages that go before the clock starts, to find the peer's address and to fill the caches.
const WARM_UP: u64 = 8;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    side: Side,
    /// The server's RDMA port.
    #[arg(short, long, default_value_t = DEFAULT_PORT, value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// Test only this operation.
    #[arg(long = "op", value_name = "OPERATION", conflicts_with = "server")]
    operation: Option<Operation>,
    /// Measure only this.
    #[arg(long, conflicts_with = "server")]
    measure: Option<Measure>,
    /// The bytes in a message, up to 8388608 [default: 64 for latency, 65536 for bandwidth].
    #[arg(short, long, conflicts_with = "server")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_SIZE)))]
    size: Option<u32>,
    /// The most messages in flight for bandwidth, up to 1024. It is lowered to fit in 2 MiB.
    #[arg(long, default_value_t = 128, conflicts_with = "server")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_DEPTH)))]
    depth: u32,
    /// How long each test runs.
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    #[arg(conflicts_with = "server")]
    duration: Duration,
    /// End each test after this many messages instead.
    #[arg(short, long, value_parser = value_parser!(u64).range(1..))]
    #[arg(conflicts_with_all = ["server", "duration"])]
    count: Option<u64>,
    /// How long to poll before sleeping, up to a second. 0 suits a busy machine.
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 50)]
    #[arg(value_parser = value_parser!(u64).range(..=1_000_000))]
    spin: u64,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    let spin = Duration::from_micros(arguments.spin);
    if let Some(peer) = arguments.side.peer(arguments.port) {
        return target.run(Purpose::Connect(peer.address.ip()), |device| {
            device.set_spin(spin);
            run_tests(device, peer, arguments)
        });
    }
    let address = (target.listening_address()?, arguments.port).into();
    target.run(Purpose::Serve, |device| {
        device.set_spin(spin);
        serve::run::<Server>(device, address, &arguments.side, None)
    })
}

impl Arguments {
    fn plans(&self, seed: u32) -> Vec<Plan> {
        let mut plans = Vec::new();
        for measure in chosen(self.measure) {
            let (size, depth) = match measure {
                Measure::Latency => (self.size.unwrap_or(64), 1),
                Measure::Bandwidth => (self.size.unwrap_or(65_536), self.depth),
            };
            let depth = depth.min(max_depth(size));
            let plan = |operation| Plan { operation, measure, is_last: false, size, depth, seed };
            plans.extend(chosen(self.operation).into_iter().map(plan));
        }
        if let Some(last) = plans.last_mut() {
            last.is_last = true;
        }
        plans
    }
}

fn chosen<T: ValueEnum>(choice: Option<T>) -> Vec<T> {
    choice.map_or_else(|| T::value_variants().to_vec(), |only| vec![only])
}

fn run_tests(device: &mut HostDevice, peer: Peer, arguments: &Arguments) -> Result<()> {
    let limit = arguments.count.map_or(Limit::Time(arguments.duration), Limit::Messages);
    let mut shown = None;
    for plan in arguments.plans(device.random_psn().get()) {
        let mut client = Client::connect(device, peer, plan)?;
        client.run(device, Limit::Messages(WARM_UP), |_| {})?;
        let row = match plan.measure {
            Measure::Latency => latency(device, &mut client, limit)?,
            Measure::Bandwidth => bandwidth(device, &mut client, limit, &plan)?,
        };
        // A result is shown only once the server has found the data intact.
        client.finish(device)?;
        if row.messages > 0 {
            if shown.replace(plan.measure) != Some(plan.measure) {
                say!("{:<10}{:>9}{:>11}{}", plan.measure, "bytes", "messages", row.heading())?;
            }
            say!("{:<10}{:>9}{:>11}{}", plan.operation, plan.size, row.messages, row.values())?;
        }
        if interrupt::has_come() {
            break;
        }
    }
    ensure!(shown.is_some(), "interrupted before anything was measured");
    Ok(())
}

/// A test's results, each with its column's name.
struct Row {
    messages: u64,
    columns: Vec<(&'static str, String)>,
}

impl Row {
    fn heading(&self) -> String {
        self.columns.iter().map(|(name, _)| format!(" {name:>9}")).collect()
    }

    fn values(&self) -> String {
        self.columns.iter().map(|(_, value)| format!(" {value:>9}")).collect()
    }
}

fn latency(device: &mut HostDevice, client: &mut Client, limit: Limit) -> Result<Row> {
    let mut nanos = Histogram::<u64>::new_with_max(u64::MAX, 3)?;
    let record =
        |time: Duration| nanos.saturating_record(time.as_nanos().try_into().unwrap_or(u64::MAX));
    let messages = client.run(device, limit, record)?;
    let columns = [
        ("min µs", nanos.min()),
        ("p50 µs", nanos.value_at_quantile(0.5)),
        ("p90 µs", nanos.value_at_quantile(0.9)),
        ("p99 µs", nanos.value_at_quantile(0.99)),
        ("p99.9 µs", nanos.value_at_quantile(0.999)),
        ("max µs", nanos.max()),
    ];
    let columns = columns.map(|(name, nanos)| (name, format!("{:.2}", nanos as f64 / 1e3)));
    Ok(Row { messages, columns: columns.into() })
}

fn bandwidth(
    device: &mut HostDevice,
    client: &mut Client,
    limit: Limit,
    plan: &Plan,
) -> Result<Row> {
    let start = Instant::now();
    let messages = client.run(device, limit, |_| {})?;
    let rate = messages as f64 / start.elapsed().as_secs_f64();
    let columns = vec![
        ("depth", plan.depth.to_string()),
        ("Gb/s", format!("{:.3}", rate * f64::from(plan.size) * 8.0 / 1e9)),
        ("msg/s", format!("{rate:.0}")),
    ];
    Ok(Row { messages, columns })
}
