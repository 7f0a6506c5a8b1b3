//! The rping example as firmware, on the software adapter.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use bareverbs::{Arena, Result, StaticBytes};
use bareverbs_examples::rping::CAPACITY;
use bareverbs_firmware::rping::{self, ADDRESS, Task};
use bareverbs_firmware::{Board, entry};
use bareverbs_roce::Config;
use defmt::unwrap;

const CONFIG: Config = Config::new(CAPACITY);
static ARENA: StaticBytes<{ CONFIG.arena_bytes() }> = StaticBytes::new();

entry!(main, CAPACITY);

fn main() -> ! {
    rping::main(run)
}

fn run(mtu: u16, task: Task) -> Result<()> {
    let board = unwrap!(Board::take(mtu.into()));
    let arena = Arena::new(ARENA.take()?)?;
    task.run(&mut bareverbs_roce::open(board.nic, ADDRESS, board.seed, &CONFIG, arena)?)
}
