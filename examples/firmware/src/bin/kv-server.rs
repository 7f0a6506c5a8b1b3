//! The key-value store as firmware. It serves for ever, and has no command line.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use core::convert::Infallible;

use bareverbs::{Arena, Capacity, Instant, Result, StaticBytes};
use bareverbs_examples::kv::{Event, Server};
use bareverbs_firmware::rping::ADDRESS;
use bareverbs_firmware::{Board, entry, exit, log_memory, now, sleep_until};
use bareverbs_roce::Config;
use defmt::{error, info, unwrap};

const PORT: u16 = 7000;
const SLOTS: u32 = 64;
const MTU: usize = 1500;

const CAPACITY: Capacity = Server::capacity(SLOTS);
const CONFIG: Config = Config::new(CAPACITY);
static ARENA: StaticBytes<{ CONFIG.arena_bytes() }> = StaticBytes::new();

entry!(main, CAPACITY);

fn main() -> ! {
    let Err(failure) = run();
    error!("{}: {=str}", failure.status(), failure.subject());
    exit(1)
}

fn run() -> Result<Infallible> {
    let (board, arena) = (unwrap!(Board::take(MTU)), Arena::new(ARENA.take()?)?);
    let mut device = bareverbs_roce::open(board.nic, ADDRESS, board.seed, &CONFIG, arena)?;
    let mut server = Server::listen(&mut device, (ADDRESS, PORT).into(), SLOTS)?;
    info!("listening on port {=u16}", PORT);
    loop {
        // This is where gets are served.
        device.poll(Instant::from_nanos(now()));
        while let Some(event) = device.next_event() {
            device.ack_event(event);
        }
        while let Some(event) = server.step(&mut device)? {
            match event {
                Event::Accepted(peer) => info!("accepted {}", peer.ip()),
                Event::Left(peer) => {
                    log_memory();
                    info!("{} has left", peer.ip());
                }
                other => info!("{}", other),
            }
        }
        sleep_until(device.prepare_sleep().map(Instant::as_nanos));
    }
}
