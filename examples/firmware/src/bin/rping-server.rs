//! An rping server for a microcontroller. It serves any number of clients, two at a time, on rping's
//! usual port, and has no command line.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use core::convert::Infallible;
use core::mem;

use bareverbs::{Arena, Capacity, Device, Error, Instant, Listener, Result, StaticBytes};
use bareverbs_examples::rping::{self, DEFAULT_PORT, Event, Server};
use bareverbs_firmware::rping::ADDRESS;
use bareverbs_firmware::{Board, Nic, entry, exit, log_memory, now, sleep_until};
use bareverbs_roce::{Adapter, Config};
use defmt::{error, info, unwrap};

const CLIENTS: u32 = 2;
const MTU: usize = 1500;

const CAPACITY: Capacity = rping::server_capacity(CLIENTS);
const CONFIG: Config = Config::new(CAPACITY)
    .with_window(Nic::RECEIVE_FRAMES)
    .with_loopback(false)
    .with_congestion_control(false);
static ARENA: StaticBytes<{ CONFIG.arena_bytes() }> = StaticBytes::new();

entry!(main, CAPACITY);

/// The device is never dropped, which leaves the code for that out of the image.
fn main() -> ! {
    let mut opened = open();
    let Err(failure) = opened.as_mut().map_err(|failure| *failure).and_then(run);
    log(failure);
    exit(1)
}

fn log(failure: Error) {
    error!("{}: {=str}", failure.status(), failure.subject());
}

/// Not inlined, so that the stack that it needs is free again afterwards.
#[inline(never)]
fn open() -> Result<Device<Adapter<Nic>>> {
    let (board, arena) = (unwrap!(Board::take(MTU)), Arena::new(ARENA.take()?)?);
    bareverbs_roce::open(board.nic, ADDRESS, board.seed, &CONFIG, arena)
}

fn run(device: &mut Device<Adapter<Nic>>) -> Result<Infallible> {
    let listener = device.listen((ADDRESS, DEFAULT_PORT), CLIENTS)?;
    info!("listening on port {=u16}", DEFAULT_PORT);
    let mut servers: [_; CLIENTS as usize] = core::array::from_fn(|_| Server::new(listener));
    loop {
        device.poll(Instant::from_nanos(now()));
        while let Some(event) = device.next_event() {
            device.ack_event(event);
        }
        for server in &mut servers {
            serve(device, listener, server)?;
        }
        sleep_until(device.prepare_sleep().map(Instant::as_nanos));
    }
}

/// Does what can be done for one client. When that has gone, well or badly, waits for the next.
fn serve(device: &mut Device<Adapter<Nic>>, listener: Listener, server: &mut Server) -> Result<()> {
    let outcome = loop {
        match server.step(device) {
            Ok(None) => return Ok(()),
            Ok(Some(Event::Connected { .. })) => info!("connected"),
            Ok(Some(Event::Finished { pings })) => break Ok(pings),
            Ok(Some(_)) => {}
            Err(failure) => break Err(failure),
        }
    };
    mem::replace(server, Server::new(listener)).close(device)?;
    log_memory();
    match outcome {
        Ok(pings) => info!("served {=u32} pings", pings),
        Err(failure) => log(failure),
    }
    Ok(())
}
