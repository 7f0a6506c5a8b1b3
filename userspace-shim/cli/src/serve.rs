//! A server's main loop. It runs several clients at once, so that none can hold up the others.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bareverbs::{Listener, Status};
use bareverbs_shim::{AnyDevice, HostDevice};

use crate::interrupt;
use crate::output::{self, counted, say};
use crate::peer::Side;

/// One client's part of a server.
pub(crate) trait Session: Sized {
    /// How many run at once. Further clients wait in the backlog.
    const MAX: usize;
    /// What [`Step::Worked`] counts.
    const UNIT: &str;

    /// One that takes the next request of `listener`.
    fn new(listener: Listener) -> Self;

    /// Does what can be done now. After `None`, there is nothing until the next poll.
    fn step(&mut self, device: &mut AnyDevice) -> bareverbs::Result<Option<Step>>;

    fn close(self, device: &mut AnyDevice) -> bareverbs::Result<()>;
}

pub(crate) enum Step {
    Accepted(SocketAddr),
    /// The client is alive, and this many more units of its work are done.
    Worked(u64),
    /// The connection ended in good order. A client that is not done will connect again.
    Finished {
        summary: String,
        is_client_done: bool,
    },
}

const BACKLOG: u32 = 64;

/// Serves at `address` until interrupted, until the first client has ended if `side` says so, or
/// until a client ends with `quota` units served in all.
pub(crate) fn run<S: Session>(
    device: &mut HostDevice,
    address: SocketAddr,
    side: &Side,
    quota: Option<u64>,
) -> Result<()> {
    let listener =
        device.listen(address, BACKLOG).with_context(|| format!("cannot listen on {address}"))?;
    say!("listening on {}", device.listener_address(listener)?)?;
    let mut server = Server::<S> { listener, side, quota, clients: Vec::new(), served: 0 };
    let outcome = server.run(device);
    let summary = say!("served {}", counted(server.served, S::UNIT));
    outcome.and(summary)
}

struct Server<'a, S> {
    listener: Listener,
    side: &'a Side,
    quota: Option<u64>,
    clients: Vec<Client<S>>,
    served: u64,
}

struct Client<S> {
    session: S,
    /// Its address and when it was last heard, once there is a client.
    peer: Option<(SocketAddr, Instant)>,
    news: Option<bareverbs::Result<Step>>,
}

impl<S: Session> Server<'_, S> {
    fn run(&mut self, device: &mut HostDevice) -> Result<()> {
        while !interrupt::has_come() {
            if self.clients.len() < S::MAX && self.clients.iter().all(|it| it.peer.is_some()) {
                let session = S::new(self.listener);
                self.clients.push(Client { session, peer: None, news: None });
            }
            match device.wait(self.patience(), |device| Ok(self.step_all(device))) {
                Err(error) if error.status() != Status::Timeout => return Err(error.into()),
                _ => {}
            }
            for index in (0..self.clients.len()).rev() {
                if self.attend(device, index)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// How long until the first client has been silent for too long.
    fn patience(&self) -> Option<Duration> {
        let (_, heard) = self.clients.iter().filter_map(|it| it.peer).min_by_key(|peer| peer.1)?;
        Some(self.side.timeout.saturating_sub(heard.elapsed()))
    }

    fn step_all(&mut self, device: &mut AnyDevice) -> Option<()> {
        // A QP cannot be destroyed until its events are acknowledged.
        while let Some(event) = device.next_event() {
            device.ack_event(event);
        }
        for client in &mut self.clients {
            client.news = client.session.step(device).transpose();
        }
        (self.clients.iter().any(|it| it.news.is_some()) || interrupt::has_come()).then_some(())
    }

    /// Acts on a client's news, or on its silence. Says whether the server's work is over.
    fn attend(&mut self, device: &mut HostDevice, index: usize) -> Result<bool> {
        let (client, timeout) = (&mut self.clients[index], self.side.timeout);
        let ending = match (client.news.take(), &mut client.peer) {
            (Some(Ok(Step::Accepted(address))), peer) => {
                *peer = Some((address, Instant::now()));
                return say!("{address}: connected").map(|()| false);
            }
            (Some(Ok(Step::Worked(units))), Some((_, heard))) => {
                (*heard, self.served) = (Instant::now(), self.served + units);
                return Ok(false);
            }
            (Some(Ok(Step::Finished { summary, is_client_done })), _) => {
                Ok((summary, is_client_done))
            }
            (Some(Err(error)), _) if error.status() == Status::DeviceRemoved => {
                return Err(error.into());
            }
            (Some(Err(error)), _) => Err(error.into()),
            (None, Some((_, heard))) if heard.elapsed() >= timeout => {
                Err(anyhow!("silent for {timeout:?}"))
            }
            _ => return Ok(false),
        };
        let Client { session, peer, .. } = self.clients.remove(index);
        session.close(device)?;
        self.report(peer.map_or("a client".into(), |(address, _)| address.to_string()), ending)
    }

    fn report(&self, name: String, ending: Result<(String, bool)>) -> Result<bool> {
        match ending.with_context(|| name.clone()) {
            Ok((summary, is_client_done)) => {
                say!("{name}: {summary}")?;
                let has_met_quota = self.quota.is_some_and(|quota| self.served >= quota);
                Ok(is_client_done && (self.side.once || has_met_quota))
            }
            Err(error) if self.side.once => Err(error),
            Err(error) => {
                output::complain(&error);
                Ok(false)
            }
        }
    }
}
