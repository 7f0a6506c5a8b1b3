//! Several threads on one device, each with a lane of its own and no lock.
//!
//! ```sh
//! cargo run --release --example lanes -- rxe0
//! ```

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use bareverbs::{Device, Lane, Port, Provider, Status};
use bareverbs_examples::lanes::Stream;
use bareverbs_examples::loopback;
use bareverbs_shim::now;

const THREADS: usize = 4;
const MESSAGES: u32 = 2000;
const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn Error>> {
    let name = std::env::args().nth(1).ok_or("name a device that has lanes")?;
    run(&mut *bareverbs_shim::open(name.as_str())?)?;
    println!("{THREADS} threads sent and checked {MESSAGES} messages each");
    Ok(())
}

fn run<P: Provider + ?Sized>(device: &mut Device<P>) -> bareverbs::Result<()> {
    let (pd, path) = (device.create_pd()?, loopback::path(device, Port::FIRST)?);
    let (end, mut workers) = (Instant::now() + PATIENCE, Vec::new());
    for _ in 0..THREADS {
        let stream = Stream::new(device, pd, &path, MESSAGES)?;
        let lane = until(end, || {
            device.poll(now());
            stream.detach(device)
        })?;
        workers.push(thread::spawn(move || work(stream, lane, end)));
    }
    // Events and connections are still the device's, so its owner goes on polling it.
    while !workers.iter().all(thread::JoinHandle::is_finished) {
        device.poll(now());
        thread::yield_now();
    }
    for worker in workers {
        let (stream, lane) = worker.join().expect("a worker panicked")?;
        stream.close(device, lane)?;
    }
    device.destroy_pd(pd)
}

fn work(mut stream: Stream, mut lane: Lane, end: Instant) -> bareverbs::Result<(Stream, Lane)> {
    until(end, || Ok(stream.step(&mut lane)?.then_some(())))?;
    Ok((stream, lane))
}

fn until<T>(
    end: Instant,
    mut attempt: impl FnMut() -> bareverbs::Result<Option<T>>,
) -> bareverbs::Result<T> {
    while Instant::now() < end {
        if let Some(product) = attempt()? {
            return Ok(product);
        }
        // With a core for each thread, this would spin instead.
        thread::yield_now();
    }
    Err(bareverbs::Error::new(Status::Timeout, "a lane"))
}
