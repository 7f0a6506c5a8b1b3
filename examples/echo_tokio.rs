//! The echo server and its client as tokio tasks, on two software adapters that talk over loopback.
//!
//! Each device has a thread that polls it, so the tasks only wait.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bareverbs::SharedDevice;
use bareverbs_examples::echo;
use bareverbs_shim::{Options, ThreadedDevice};

/// Any address in 127.0.0.0/8 will do. The process's id in it keeps two runs apart.
fn open(host: u8) -> io::Result<(ThreadedDevice, Ipv4Addr)> {
    let [.., high, low] = std::process::id().to_be_bytes();
    let ip = Ipv4Addr::new(127, high, low, host);
    Ok((Options::new().with_address(ip).open("bareverbs0")?.into_threaded()?, ip))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let ((client, _), (server, ip)) = (open(1)?, open(2)?);
    let address = SocketAddr::from((ip, 7));
    let listener = server.with(|device| device.listen(address, 1))?;

    // A future that is dropped loses nothing, so any wait can be given a limit.
    let early = tokio::time::timeout(Duration::from_millis(10), server.request(listener)).await;
    assert!(early.is_err(), "nobody has connected yet");

    let serving =
        tokio::spawn(
            async move { echo::serve(&server, listener).await.map(|count| (count, server)) },
        );
    let mut echoes = Vec::new();
    let heard = |echo: &[u8]| echoes.push(String::from_utf8_lossy(echo).into_owned());
    echo::ask(&client, address, &[b"hello", b"again"], heard).await?;
    println!("served {}, heard {echoes:?}", serving.await??.0);
    assert_eq!(echoes, ["hello", "again"]);
    Ok(())
}

#[test]
fn runs() -> io::Result<()> {
    main()
}
