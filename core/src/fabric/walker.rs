//! Keeping a walk's requests in flight through an agent.

use core::task::Poll;
use core::time::Duration;

use super::map::{Fabric, Node, NodePort};
use super::survey::{Job, Survey};
use crate::mad::smp::{NodeInfo, Route, Smp};
use crate::mad::{Header, MAD_LEN, Patience, Received, TransactionId};
use crate::{Agent, Device, Error, LinkLayer, MadAddress, Port, Provider, Result, Status};

const MOST_IN_FLIGHT: usize = 16;

/// Walks a fabric from one of the device's ports, nearest nodes first.
///
/// It ends whatever the fabric does. A port says where and why the walk stopped short, as its
/// [`Peer`](super::Peer).
#[derive(Debug)]
pub struct Walker<'a> {
    survey: Survey<'a>,
    port: Port,
    patience: Patience,
    window: usize,
    m_key: u64,
    stage: Stage,
    flights: [Option<(TransactionId, Job)>; MOST_IN_FLIGHT],
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    New,
    AskingOwnNode(TransactionId),
    Walking,
    Ended(Result<()>),
}

/// What a walker needs of its device.
pub(super) trait Channel {
    fn send(&mut self, request: &Smp, patience: Patience) -> Result<TransactionId>;
    /// The next request to have ended, and its response or why it has none.
    fn recv(&mut self) -> Result<Option<(TransactionId, Result<Smp>)>>;
}

struct Agency<'a, P: Provider + ?Sized>(&'a mut Device<P>, Agent, MadAddress);

impl<P: Provider + ?Sized> Channel for Agency<'_, P> {
    fn send(&mut self, request: &Smp, patience: Patience) -> Result<TransactionId> {
        self.0.send_mad(self.1, &self.2, request.bytes(), patience)
    }

    fn recv(&mut self) -> Result<Option<(TransactionId, Result<Smp>)>> {
        loop {
            let mut mad = [0; MAD_LEN];
            let received = self.0.recv_mad(self.1, &mut mad)?;
            let header = Header::of_datagram(&mad);
            let outcome = match received {
                None => return Ok(None),
                Some(Received::Message { .. }) if !header.method().is_response() => continue,
                Some(Received::Message { .. }) => Smp::of(&mad),
                Some(Received::Failed { error, .. }) => Err(error),
                Some(Received::TooLong { .. }) => {
                    return Err(Error::new(Status::InvalidParameter, "the agent is not for SMPs"));
                }
            };
            return Ok(Some((header.transaction(), outcome)));
        }
    }
}

impl<'a> Walker<'a> {
    /// A walk from `port`, with room for these nodes and ports. What they hold now does not matter.
    pub fn new(port: Port, nodes: &'a mut [Node], ports: &'a mut [NodePort]) -> Self {
        Self {
            survey: Survey::new(Fabric::new(nodes, ports)),
            port,
            patience: Patience::new(Duration::from_millis(250), 3),
            window: 4,
            m_key: 0,
            stage: Stage::New,
            flights: [None; MOST_IN_FLIGHT],
        }
    }

    /// Sets how long each request waits; four tries of 250 ms otherwise. One that would not wait
    /// changes nothing.
    #[must_use]
    pub const fn with_patience(mut self, patience: Patience) -> Self {
        if !patience.timeout().is_zero() {
            self.patience = patience;
        }
        self
    }

    /// Sets how many requests are in flight, within 1 to 16 and the agent's depth; 4 otherwise. SMPs
    /// have no flow control, so a switch drops what it has no room for.
    #[must_use]
    pub fn with_window(mut self, requests: usize) -> Self {
        self.window = requests.clamp(1, MOST_IN_FLIGHT);
        self
    }

    /// Sets the key that protected ports ask for; 0 otherwise.
    #[must_use]
    pub const fn with_m_key(mut self, key: u64) -> Self {
        self.m_key = key;
        self
    }

    /// What it has found. Links are settled only once it has ended.
    pub const fn fabric(&self) -> &Fabric<'a> {
        &self.survey.fabric
    }

    /// Takes the answers that have come, and sends what it can. Call it after each
    /// [`poll`](Device::poll) until it is ready.
    ///
    /// `agent` is of [`Class::SUBNET_DIRECTED`](crate::mad::Class::SUBNET_DIRECTED), on the walk's port,
    /// and for the walk alone. On Ethernet, the walk finds only the device itself.
    ///
    /// # Errors
    ///
    /// The failure of the request to the device's own node, `InsufficientResources` if there is no room
    /// even for that, and the errors of [`send_mad`](Device::send_mad).
    pub fn advance<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        agent: Agent,
    ) -> Result<Poll<()>> {
        if matches!(self.stage, Stage::New) {
            let link_layer = device.query_port(self.port)?.link_layer();
            self.survey.has_subnet = link_layer != LinkLayer::Ethernet;
        }
        self.run(&mut Agency(device, agent, MadAddress::directed(self.port)))
    }

    pub(super) fn run(&mut self, channel: &mut dyn Channel) -> Result<Poll<()>> {
        while let Some((transaction, outcome)) = channel.recv()? {
            self.note(transaction, outcome);
        }
        let sent = match self.stage {
            Stage::New => self
                .send(channel, &Smp::get::<NodeInfo>(0).with_route(&Route::LOCAL))
                .map(|transaction| self.stage = Stage::AskingOwnNode(transaction)),
            Stage::Walking => self.fill_window(channel),
            _ => Ok(()),
        };
        match (sent, self.stage) {
            (Err(error), _) if !error.is_retryable() => Err(error),
            (_, Stage::Ended(outcome)) => outcome.map(Poll::Ready),
            _ => Ok(Poll::Pending),
        }
    }

    fn send(&self, channel: &mut dyn Channel, request: &Smp) -> Result<TransactionId> {
        channel.send(&request.with_m_key(self.m_key), self.patience)
    }

    fn note(&mut self, transaction: TransactionId, outcome: Result<Smp>) {
        if matches!(self.stage, Stage::AskingOwnNode(asked) if asked == transaction) {
            let started = outcome.and_then(|response| self.survey.start(response.read()?));
            self.stage = if started.is_ok() { Stage::Walking } else { Stage::Ended(started) };
        } else if let Some((_, job)) =
            self.flights.iter_mut().find_map(|flight| flight.take_if(|it| it.0 == transaction))
        {
            self.survey.note(job, outcome.as_ref().ok());
        }
    }

    fn fill_window(&mut self, channel: &mut dyn Channel) -> Result<()> {
        while let Some(free) = self.flights.iter().take(self.window).position(Option::is_none) {
            let nearest = self.flights.iter().flatten().map(|(_, job)| job.hops).min();
            let Some((job, request)) = self.survey.next(nearest) else {
                if nearest.is_none() {
                    self.survey.finish();
                    self.stage = Stage::Ended(Ok(()));
                }
                break;
            };
            let transaction = self.send(channel, &request)?;
            self.survey.take(job);
            self.flights.get_mut(free).into_iter().for_each(|it| *it = Some((transaction, job)));
        }
        Ok(())
    }
}
