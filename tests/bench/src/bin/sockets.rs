//! Bare UDP over loopback, between two threads with a core each. Both poll, and never sleep.

use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use rustix::net::sockopt;
use rustix::thread::{CpuSet, sched_setaffinity};

const PINGS: u32 = 60_000;
const SEGMENT: u16 = 4096;
/// As many whole segments as one call takes.
const BURST: usize = 15 * SEGMENT as usize;
const BURSTS: u32 = 40_000;
/// The receiver confirms this many bursts at a time, and the sender keeps at most twice as many ahead.
const CREDIT: u32 = 8;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Parser)]
enum Command {
    /// The mean of half a round trip of 64 bytes, in µs.
    Latency,
    /// Gb/s of 4 KiB datagrams, with GSO and GRO.
    Bandwidth,
}

fn main() -> Result<()> {
    let figure = match Command::parse() {
        Command::Latency => time(ping, echo)? * 1e6 / f64::from(2 * PINGS),
        Command::Bandwidth => f64::from(BURSTS) * BURST as f64 * 8e-9 / time(pour, drink)?,
    };
    println!("{figure}");
    Ok(())
}

type Side = fn(&UdpSocket) -> Result<()>;

/// The seconds that the client takes.
fn time(client: Side, server: Side) -> Result<f64> {
    let [ours, theirs] = [UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?];
    for (socket, peer) in [(&ours, &theirs), (&theirs, &ours)] {
        socket.connect(peer.local_addr()?)?;
        socket.set_nonblocking(true)?;
        sockopt::set_socket_recv_buffer_size(socket, 8 << 20)?;
        set_udp_option(socket, libc::UDP_GRO, 1)?;
    }
    let server = thread::spawn(move || pin(0).and_then(|()| server(&theirs)));
    pin(1)?;
    let start = Instant::now();
    client(&ours)?;
    let seconds = start.elapsed().as_secs_f64();
    server.join().expect("the server does not panic").map(|()| seconds)
}

fn ping(socket: &UdpSocket) -> Result<()> {
    let mut reply = [0; 64];
    for round in 0..PINGS {
        let message = [round.to_le_bytes()[0]; 64];
        socket.send(&message)?;
        ensure!(receive(socket, &mut reply)? == 64 && reply == message, "a ping came back changed");
    }
    Ok(())
}

fn echo(socket: &UdpSocket) -> Result<()> {
    let mut message = [0; 64];
    (0..PINGS).try_for_each(|_| {
        let len = receive(socket, &mut message)?;
        Ok(socket.send(&message[..len]).map(drop)?)
    })
}

fn burst() -> Vec<u8> {
    (0u32..).flat_map(u32::to_le_bytes).take(BURST).collect()
}

fn pour(socket: &UdpSocket) -> Result<()> {
    set_udp_option(socket, libc::UDP_SEGMENT, SEGMENT.into())?;
    let burst = burst();
    for sent in 0..BURSTS + 2 * CREDIT {
        if sent >= 2 * CREDIT && sent % CREDIT == 0 {
            receive(socket, &mut [0])?;
        }
        if sent < BURSTS {
            socket.send(&burst)?;
        }
    }
    Ok(())
}

/// Comparing every burst would slow it down, so it compares one in a thousand.
fn drink(socket: &UdpSocket) -> Result<()> {
    let (expected, mut arrived) = (burst(), vec![0; BURST]);
    for count in 1..=BURSTS {
        ensure!(receive(socket, &mut arrived)? == BURST, "the kernel did not keep a burst whole");
        ensure!(count % 1000 != 0 || arrived == expected, "a burst did not arrive intact");
        if count % CREDIT == 0 {
            socket.send(&[0])?;
        }
    }
    Ok(())
}

fn receive(socket: &UdpSocket, into: &mut [u8]) -> Result<usize> {
    let start = Instant::now();
    loop {
        match socket.recv(into) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ensure!(start.elapsed() < PATIENCE, "a datagram was lost: raise net.core.rmem_max");
            }
            outcome => return Ok(outcome?),
        }
    }
}

fn pin(core: usize) -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(core);
    Ok(sched_setaffinity(None, &cores)?)
}

fn set_udp_option(socket: &UdpSocket, option: libc::c_int, value: libc::c_int) -> Result<()> {
    let (value, len) = ((&raw const value).cast(), size_of_val(&value).try_into()?);
    // SAFETY: the pointer is to a value of that length.
    let status = unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_UDP, option, value, len) };
    ensure!(status == 0, io::Error::last_os_error());
    Ok(())
}
