//! The rping example as firmware, on the software adapter.
//!
//! Its command line is `[--mtu BYTES]` and then `server PORT`, `client ADDRESS:PORT SIZE COUNT`, or
//! `events COUNT`, which only logs the port's events.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use core::net::{IpAddr, Ipv4Addr};
use core::str::FromStr;

use bareverbs::{Arena, Device, Error, Instant, Port, Result, StaticBytes, Status};
use bareverbs_examples::rping::{self, Client, Event, Server};
use bareverbs_firmware::{Board, CommandLine, Nic, entry, exit, now, sleep_until};
use bareverbs_roce::{Adapter, Config};
use defmt::{error, info, unwrap};

const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));
const CONFIG: Config = Config::new(rping::CAPACITY);
static ARENA: StaticBytes<{ CONFIG.arena_bytes() }> = StaticBytes::new();

const USAGE: Error = Error::new(
    Status::InvalidParameter,
    "expected [--mtu BYTES] and then server PORT, client ADDRESS:PORT SIZE COUNT or events COUNT",
);

type Rdma = Device<Adapter<Nic>>;

#[entry]
fn main() -> ! {
    let outcome = run(unwrap!(CommandLine::read()).args());
    if let Err(failure) = outcome {
        error!("{}: {=str}", failure.status(), failure.subject());
    }
    exit(outcome.is_err().into())
}

fn run<'a>(args: impl Iterator<Item = &'a str>) -> Result<()> {
    let args = &mut args.peekable();
    let mtu = if args.next_if_eq(&"--mtu").is_some() { parse(args)? } else { 1500 };
    let board = unwrap!(Board::take(mtu));
    let arena = Arena::new(unwrap!(ARENA.take()))?;
    let device = &mut bareverbs_roce::open(board.nic, ADDRESS, board.seed, &CONFIG, arena)?;
    match args.next() {
        Some("server") => {
            let listener = device.listen((ADDRESS, parse(args)?), 1)?;
            info!("listening on {}", device.listener_address(listener)?);
            let mut server = Server::new(listener);
            info!("served {} pings", drive(device, |device| server.step(device))?);
        }
        Some("client") => {
            let (peer, size, count) = (parse(args)?, parse(args)?, parse(args)?);
            let mut client = Client::connect(device, peer, size, count)?;
            let pings = drive(device, |device| client.step(device))?;
            info!("{} pings of {} bytes came back intact", pings, size);
        }
        Some("events") => watch(device, parse(args)?)?,
        _ => return Err(USAGE),
    }
    Ok(())
}

fn parse<'a, T: FromStr>(args: &mut impl Iterator<Item = &'a str>) -> Result<T> {
    args.next().and_then(|arg| arg.parse().ok()).ok_or(USAGE)
}

/// Logs `count` events, each with the state that the port has then.
fn watch(device: &mut Rdma, mut count: u32) -> Result<()> {
    info!("the port is {}", device.query_port(Port::FIRST)?.state());
    while count > 0 {
        device.poll(Instant::from_nanos(now()));
        let Some(event) = device.next_event() else {
            sleep_until(device.deadline().map(Instant::as_nanos));
            continue;
        };
        info!("event: {}", event.kind());
        info!("the port is {}", device.query_port(Port::FIRST)?.state());
        device.ack_event(event);
        count -= 1;
    }
    Ok(())
}

/// The main loop. It runs until `step` has finished, and gives the number of pings.
fn drive(
    device: &mut Rdma,
    mut step: impl FnMut(&mut Rdma) -> Result<Option<Event>>,
) -> Result<u32> {
    loop {
        device.poll(Instant::from_nanos(now()));
        while let Some(event) = device.next_event() {
            info!("event: {}", event.kind());
            device.ack_event(event);
        }
        match step(device)? {
            Some(Event::Finished { pings }) => return Ok(pings),
            Some(Event::Connected { peer }) => info!("connected to {}", peer),
            Some(Event::Pinged { round, size }) => info!("ping {}: {} bytes", round, size),
            Some(_) => {}
            None => sleep_until(device.prepare_sleep().map(Instant::as_nanos)),
        }
    }
}
