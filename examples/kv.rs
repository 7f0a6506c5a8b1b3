//! A client of the key-value store, on any device; or the store itself.
//!
//! ```sh
//! cargo run --example kv -- rxe0 192.0.2.2:7000 put fan 1200 get fan
//! cargo run --example kv -- bareverbs0 127.0.0.1:7000 serve
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use bareverbs_examples::kv::{Answer, Client, Server};
use bareverbs_shim::{HostDevice, Options};

const USAGE: &str = "usage: kv DEVICE ADDRESS:PORT (serve | (get KEY | put KEY VALUE)...)";
const SLOTS: u32 = 1024;
const PATIENCE: Duration = Duration::from_secs(20);

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let outcome = run(&args.iter().map(String::as_str).collect::<Vec<_>>());
    outcome.inspect_err(|error| eprintln!("kv: {error}")).map_or(1, |()| 0).into()
}

fn run(args: &[&str]) -> Outcome {
    let [name, address, words @ ..] = args else { return Err(USAGE.into()) };
    let (address, mut device) = (address.parse()?, Options::from_env()?.open(*name)?);
    if words == ["serve"] { serve(&mut device, address) } else { ask(&mut device, address, words) }
}

fn serve(device: &mut HostDevice, address: SocketAddr) -> Outcome {
    let mut server = Server::listen(device, address, SLOTS)?;
    println!("listening on {address}");
    loop {
        println!("{:?}", device.wait(None, |device| server.step(device))?);
    }
}

fn ask(device: &mut HostDevice, address: SocketAddr, mut words: &[&str]) -> Outcome {
    let mut client = Client::connect(device, address)?;
    device.wait(PATIENCE, |device| client.step(device))?;
    loop {
        let (key, started);
        (key, started, words) = match words {
            ["get", key, rest @ ..] => (key, client.get(device, key.as_bytes()), rest),
            ["put", key, value, rest @ ..] => {
                (key, client.put(device, key.as_bytes(), value.as_bytes()), rest)
            }
            [] => return Ok(client.close(device)?),
            _ => return Err(USAGE.into()),
        };
        started?;
        match (device.wait(PATIENCE, |device| client.step(device))?, client.value()) {
            (_, Some(value)) => println!("{key} = {}", String::from_utf8_lossy(value)),
            (Answer::Missing, _) => println!("{key} is missing"),
            (Answer::Stored, _) => {}
            (answer, _) => return Err(format!("{key}: {answer:?}").into()),
        }
    }
}
