//! What the rping images share: all but opening the device.
//!
//! Their command line is `[--mtu BYTES]` and then `server PORT`, `client ADDRESS:PORT SIZE COUNT`, or
//! `events COUNT`, which only logs the port's events.

use core::net::{Ipv4Addr, SocketAddr};
use core::str::FromStr;

use bareverbs::{Device, Error, Instant, Port, PortState, Provider, Result, Status};
use bareverbs_examples::rping::{Client, Event, Server};
use defmt::{error, info, unwrap};

use crate::{CommandLine, exit, log_memory, now, sleep_until};

/// The board's.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

const USAGE: Error = Error::new(
    Status::InvalidParameter,
    "expected [--mtu BYTES] and then server PORT, client ADDRESS:PORT SIZE COUNT or events COUNT",
);

/// What the command line asks for.
pub struct Task(Kind);

enum Kind {
    Server { port: u16 },
    Client { peer: SocketAddr, size: usize, count: u32 },
    Events { count: u32 },
}

/// Calls `run` with the link's MTU and the task, and exits with 0 or 1.
pub fn main(run: impl FnOnce(u16, Task) -> Result<()>) -> ! {
    let outcome = read(unwrap!(CommandLine::read()).args()).and_then(|(mtu, task)| run(mtu, task));
    if let Err(failure) = outcome {
        error!("{}: {=str}", failure.status(), failure.subject());
    }
    log_memory();
    exit(outcome.is_err().into())
}

fn read<'a>(args: impl Iterator<Item = &'a str>) -> Result<(u16, Task)> {
    let args = &mut args.peekable();
    let mtu = if args.next_if_eq(&"--mtu").is_some() { parse(args)? } else { 1500 };
    let kind = match args.next() {
        Some("server") => Kind::Server { port: parse(args)? },
        Some("client") => {
            Kind::Client { peer: parse(args)?, size: parse(args)?, count: parse(args)? }
        }
        Some("events") => Kind::Events { count: parse(args)? },
        _ => return Err(USAGE),
    };
    Ok((mtu, Task(kind)))
}

fn parse<'a, T: FromStr>(args: &mut impl Iterator<Item = &'a str>) -> Result<T> {
    args.next().and_then(|arg| arg.parse().ok()).ok_or(USAGE)
}

impl Task {
    /// Does it on `device`, which has [`ADDRESS`].
    ///
    /// # Errors
    ///
    /// Those of the verbs and of the example.
    pub fn run<P: Provider>(self, device: &mut Device<P>) -> Result<()> {
        match self.0 {
            Kind::Server { port } => {
                let listener = device.listen((ADDRESS, port), 1)?;
                info!("listening on {}", device.listener_address(listener)?);
                let mut server = Server::new(listener);
                info!("served {} pings", drive(device, |device| server.step(device))?);
            }
            Kind::Client { peer, size, count } => {
                await_link(device)?;
                let mut client = Client::connect(device, peer, size, count)?;
                let pings = drive(device, |device| client.step(device))?;
                info!("{} pings of {} bytes came back intact", pings, size);
            }
            Kind::Events { count } => watch(device, count)?,
        }
        Ok(())
    }
}

fn poll<P: Provider>(device: &mut Device<P>) {
    device.poll(Instant::from_nanos(now()));
}

/// Sleeps until the device interrupts or its deadline comes.
fn sleep<P: Provider>(device: &mut Device<P>) {
    sleep_until(device.prepare_sleep().map(Instant::as_nanos));
}

/// A card's link may take seconds to come up.
fn await_link<P: Provider>(device: &mut Device<P>) -> Result<()> {
    while device.query_port(Port::FIRST)?.state() != PortState::Active {
        sleep(device);
        poll(device);
    }
    Ok(())
}

/// Logs `count` events, each with the state that the port has then.
fn watch<P: Provider>(device: &mut Device<P>, mut count: u32) -> Result<()> {
    info!("the port is {}", device.query_port(Port::FIRST)?.state());
    while count > 0 {
        poll(device);
        let Some(event) = device.next_event() else {
            sleep(device);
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
fn drive<P: Provider>(
    device: &mut Device<P>,
    mut step: impl FnMut(&mut Device<P>) -> Result<Option<Event>>,
) -> Result<u32> {
    loop {
        poll(device);
        while let Some(event) = device.next_event() {
            info!("event: {}", event.kind());
            device.ack_event(event);
        }
        match step(device)? {
            Some(Event::Finished { pings }) => return Ok(pings),
            Some(Event::Connected { peer }) => info!("connected to {}", peer),
            Some(Event::Pinged { round, size }) => info!("ping {}: {} bytes", round, size),
            Some(_) => {}
            None => sleep(device),
        }
    }
}
