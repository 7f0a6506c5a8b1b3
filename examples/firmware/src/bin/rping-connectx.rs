//! The rping example as firmware, on a ConnectX. It has been run on a model of the card only.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use bareverbs::{Arena, Result, StaticBytes};
use bareverbs_examples::rping::CAPACITY;
use bareverbs_firmware::rping::{self, ADDRESS, Task};
use bareverbs_firmware::{CardBoard, Delay, entry};
use bareverbs_mlx5::Config;
use defmt::{error, unwrap};

const CONFIG: Config = Config::new(CAPACITY);
static ARENA: StaticBytes<{ CONFIG.arena_bytes() }> = StaticBytes::new();

entry!(main, CAPACITY);

fn main() -> ! {
    rping::main(run)
}

/// Dropping the device shuts the card down.
fn run(mtu: u16, task: Task) -> Result<()> {
    let CardBoard { hca, dma, seed } = unwrap!(CardBoard::take());
    let (config, arena) = (CONFIG.with_link_mtu(mtu), Arena::new(ARENA.take()?)?);
    let mut device = bareverbs_mlx5::open(hca, dma, Delay, ADDRESS, seed, &config, arena)?;
    task.run(&mut device).inspect_err(|_| {
        let card = device.view();
        error!("{}; last refused command: {}", card.counters(), card.failed_command());
    })
}
