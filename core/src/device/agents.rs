//! Agents, and their management datagrams.

use core::task::{Context, Poll};

use super::Device;
use super::due::register;
use crate::agents::{AgentRecord, local};
use crate::error::ensure;
use crate::mad::{AgentConfig, Class, MadCounters, Patience, Received, TransactionId};
use crate::provider::{Part, random_id};
use crate::{Agent, Capabilities, Instant, MadAddress, Port, Provider, Qpn, Result, Status, ports};

impl<P: Provider + ?Sized> Device<P> {
    /// Registers an agent on a port.
    ///
    /// # Errors
    ///
    /// | Status | Why |
    /// |---|---|
    /// | `NotSupported` | The device lacks [`Capabilities::MANAGEMENT`], or the port has no such class. |
    /// | `AddressInUse` | Another agent has one of its methods. The connection manager has all of its class's. |
    /// | `InvalidParameter` | There is no such port, or the class, OUI or depth is 0. |
    /// | `InvalidParameterMix` | Its class needs an OUI and it has none, or has no OUI or RMPP and it has. |
    /// | `InsufficientResources`, `NoMemory` | The device has as many agents as it can, or the arena has no room. |
    pub fn register_agent(&mut self, port: Port, config: &AgentConfig) -> Result<Agent> {
        self.ensure_open()?;
        self.require(Capabilities::MANAGEMENT, "agents")?;
        ports::check_port(&self.provider, port)?;
        let config = config.within(self.limits.mads())?;
        local::check_agent(&self.provider, port, &config)?;
        let is_the_cms = config.class() == Class::CONNECTION
            && self.capabilities.contains(Capabilities::CONNECTIONS);
        let is_taken = is_the_cms && config.methods().bits() != 0
            || self
                .agents
                .table
                .iter()
                .any(|(_, other)| other.port == port && other.config.overlaps(&config));
        let is_free =
            !is_taken && self.provider.tenancy().is_none_or(|it| it.claim_requests(&config));
        ensure(is_free, Status::AddressInUse, "another agent has one of those methods")?;
        let random = [random_id(&mut self.provider), self.provider.random()];
        Part::Agents.note_use();
        let agent = self.agents.table.insert(self.id, |agent| match self.provider.mad_service() {
            Some(service) => {
                let record = AgentRecord::new(port, config, random, None)?;
                service.register(agent, port, &config).map(|()| record)
            }
            None => AgentRecord::new(port, config, random, Some(self.arena)),
        });
        agent.inspect_err(|_| self.release_requests(&config))
    }

    fn release_requests(&mut self, config: &AgentConfig) {
        self.provider.tenancy().into_iter().for_each(|tenancy| tenancy.release_requests(config));
    }

    /// Ends an agent, and drops its messages in both directions.
    pub fn destroy_agent(&mut self, agent: Agent) -> Result<()> {
        self.own(agent)?;
        self.release_agent(agent)
    }

    pub(super) fn release_agent(&mut self, agent: Agent) -> Result<()> {
        let record = self.agents.table.remove(agent)?;
        self.provider.mad_service().into_iter().for_each(|service| service.unregister(agent));
        self.release_requests(&record.config);
        self.displace(record.waiter);
        Ok(())
    }

    /// Sends a copy of `message`, which starts with its [`Header`](crate::mad::Header), from the agent's
    /// port. Gives its transaction.
    ///
    /// A short message is padded with zeros. One of more than 256 bytes goes by RMPP, and so does one
    /// whose RMPP header has the active flag; the device fills in the rest of that header.
    ///
    /// A request with any `patience` gets exactly one outcome from [`recv_mad`](Self::recv_mad): its
    /// response, or its failure. Any other message is heard of again only if it fails.
    ///
    /// # Errors
    ///
    /// | Status | Why |
    /// |---|---|
    /// | `InvalidParameter` | It is shorter than a header, or `to` is no path from the agent's port. |
    /// | `InvalidParameterMix` | It is not of the agent's class or OUI, or is an SMP that is not for QP 0. |
    /// | `NotSupported` | It is an SMP that would have to leave an Ethernet port. |
    /// | `BufferOverflow` | It is long and the agent has no RMPP, or too few datagrams for it. |
    /// | `NoMoreEntries` | The agent has too much on its way, or long responses to that peer have half of its room. Receive, and try again. |
    /// | `AddressInUse` | A message of the same transaction is still on its way. |
    pub fn send_mad(
        &mut self,
        agent: Agent,
        to: &MadAddress,
        message: &[u8],
        patience: Patience,
    ) -> Result<TransactionId> {
        self.ensure_open()?;
        let record = self.own(agent).and_then(|agent| self.agents.table.get_mut(agent))?;
        let (header, rest) = record.stamp(message)?;
        let is_from_here = to.path().port() == record.port;
        ensure(
            is_from_here,
            Status::InvalidParameter,
            "the path starts at another port than the agent's",
        )?;
        ensure(to.qpn() <= Qpn::MAX, Status::InvalidParameter, "qpn")?;
        if header.class().is_subnet() {
            local::check_smp(&self.provider, to, message)?;
        }
        if let Some(service) = self.provider.mad_service() {
            service.send(agent, to, &header, rest, patience)?;
        } else {
            if !header.class().is_subnet() {
                let pkeys = ports::check_path(&self.provider, &to.path())?.pkey_table_len();
                ensure(to.pkey_index() < pkeys, Status::InvalidParameter, "pkey_index")?;
            }
            record.send(to, (header, rest), patience)?;
            self.agents.deadline = Some(Instant::ZERO);
        }
        self.hasten();
        Ok(header.transaction())
    }

    /// Moves the oldest message or failure that an agent has to the start of `into`. 256 bytes are
    /// enough for all that has not come by RMPP.
    pub fn recv_mad(&mut self, agent: Agent, into: &mut [u8]) -> Result<Option<Received>> {
        let record = self.own(agent).and_then(|agent| self.agents.table.get_mut(agent))?;
        match self.provider.mad_service() {
            Some(service) => service.recv(agent, into),
            None => Ok(record.recv(into)),
        }
    }

    /// [Receives](Self::recv_mad), or arranges for the task to be woken when there may be something.
    /// One task waits on an agent at a time: a task that is displaced is woken.
    ///
    /// # Errors
    ///
    /// `Cancelled` once the device is closed.
    pub fn poll_mad(
        &mut self,
        agent: Agent,
        into: &mut [u8],
        context: &mut Context<'_>,
    ) -> Poll<Result<Received>> {
        self.ensure_waitable()?;
        if let Some(received) = self.recv_mad(agent, into)? {
            return Poll::Ready(Ok(received));
        }
        let displaced = register(&mut self.agents.table.get_mut(agent)?.waiter, context.waker());
        self.displace(displaced);
        Poll::Pending
    }

    /// The counts of management datagrams that were dropped. They stay 0 where Linux runs the agents.
    pub fn mad_counters(&self) -> MadCounters {
        self.agents.counters
    }
}
