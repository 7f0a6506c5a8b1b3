//! The echo server and its client on an executor of a dozen lines, over the simulated fabric.
//!
//! Firmware does the same with its executor's tasks, and polls the device where this steps the fabric.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use bareverbs::{Error, Result, Shared, Status};
use bareverbs_examples::echo;
use bareverbs_shim::sim::Fabric;

type Task<'a> = Pin<&'a mut dyn Future<Output = Result<()>>>;

struct IsAwake(AtomicBool);

impl Wake for IsAwake {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}

/// Runs `tasks` to their ends. While all are asleep it calls `idle`, which gives `false` if nothing can
/// wake them any more.
fn run(tasks: [Task<'_>; 2], mut idle: impl FnMut() -> bool) -> Result<()> {
    let mut tasks = Vec::from(tasks.map(|task| (task, Arc::new(IsAwake(AtomicBool::new(true))))));
    while !tasks.is_empty() {
        match tasks.iter().position(|(_, flag)| flag.0.swap(false, Ordering::Acquire)) {
            Some(awake) => {
                let (task, flag) = &mut tasks[awake];
                let waker = Waker::from(flag.clone());
                if let Poll::Ready(()) = task.as_mut().poll(&mut Context::from_waker(&waker))? {
                    tasks.remove(awake);
                }
            }
            None if idle() => {}
            None => return Err(Error::new(Status::Timeout, "every task sleeps for ever")),
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let fabric = Fabric::new(1);
    let (client, server) = (Shared::new(fabric.node()?), Shared::new(fabric.node()?));
    let address = (server.with(|node| node.view().link().ip()), 7).into();
    let listener = server.with(|node| node.listen(address, 1))?;

    let mut echoes = Vec::new();
    let heard = |echo: &[u8]| echoes.push(String::from_utf8_lossy(echo).into_owned());
    run(
        [
            pin!(echo::ask(&client, address, &[b"hello", b"again"], heard)),
            pin!(async {
                echo::serve(&server, listener).await.map(|count| println!("served {count}"))
            }),
        ],
        || client.with(|client| server.with(|server| fabric.step(&mut [client, server]))),
    )?;
    println!("heard {echoes:?}");
    assert_eq!(echoes, ["hello", "again"]);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
