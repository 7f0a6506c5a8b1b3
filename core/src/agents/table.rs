//! A device's agents, and finding the one that a datagram is for.

use core::task::Waker;

use super::agent::AgentRecord;
use super::local;
use super::post::Post;
use super::rmpp::{self, Packet};
use crate::counter::count;
use crate::mad::{Datagram, Header, MadCounters, MadStatus, Method};
use crate::provider::Part;
use crate::storage::Table;
use crate::{Agent, Arena, Capacity, Instant, MadAddress, Provider, Result};

pub(crate) struct Agents {
    pub(crate) table: Table<Agent, AgentRecord>,
    pub(crate) counters: MadCounters,
    /// No agent has anything to do before this.
    pub(crate) deadline: Option<Instant>,
    /// The slot from which tasks may have to be woken.
    news_from: Option<usize>,
    turns: u64,
    /// The local agent's response to an agent's SMP, until that agent has finished sending.
    looped: Option<(MadAddress, Datagram)>,
}

impl Agents {
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        let each = AgentRecord::bytes(capacity.mads());
        Table::<Agent, AgentRecord>::bytes(capacity.agents())
            .saturating_add(each.saturating_mul(capacity.agents() as usize))
    }

    pub(crate) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        let (table, counters) = (Table::new(arena, capacity.agents())?, MadCounters::default());
        Ok(Self { table, counters, deadline: None, news_from: None, turns: 0, looped: None })
    }

    /// Gives `work` the agents and their way to the provider, and notes whether any then has news.
    fn with_post<P: Provider + ?Sized, R>(
        &mut self,
        provider: &mut P,
        now: Instant,
        work: impl FnOnce(&mut Table<Agent, AgentRecord>, &mut Post<'_>) -> R,
    ) -> R {
        let before = self.turns;
        let send = &mut |to: &_, mad: &_| local::send(provider, &mut self.looped, to, mad);
        let mut post = Post { now, counters: &mut self.counters, turns: &mut self.turns, send };
        let result = work(&mut self.table, &mut post);
        if self.turns != before {
            self.note_news();
        }
        result
    }

    /// Takes in a datagram that is not for the connection manager.
    #[cold]
    pub(crate) fn receive<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        from: &MadAddress,
        mad: &Datagram,
        now: Instant,
    ) {
        let refusal = if Part::Agents.is_used() {
            self.deadline = Some(now);
            self.with_post(provider, now, |table, post| dispatch(table, from, mad, post))
        } else {
            unclaimed(&Header::of_datagram(mad), &mut self.counters)
        };
        let Err(status) = refusal else { return };
        if local::serve_peer(provider, from, mad) {
            return;
        }
        count(&mut self.counters.unsupported);
        let (header, mut answer) = (Header::of_datagram(mad), *mad);
        let is_segment = rmpp::parse(header.class(), mad).is_some();
        if matches!(header.method(), Method::GET | Method::SET) && !is_segment {
            header.response(status).write(&mut answer);
            let _ = provider.send_mad(from, &answer);
        }
    }

    /// Sends what is due, and gives the next deadline.
    #[inline]
    pub(crate) fn poll<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        now: Instant,
    ) -> Option<Instant> {
        if self.deadline.is_none_or(|deadline| now < deadline) || !Part::Agents.is_used() {
            return self.deadline;
        }
        self.deadline = self.with_post(provider, now, |table, post| {
            table.values_mut().filter_map(|agent| agent.run(post)).min()
        });
        if let Some((from, response)) = self.looped.take() {
            self.receive(provider, &from, &response, now);
        }
        // What was sent may have left work for the provider.
        Some(now)
    }

    pub(crate) const fn note_news(&mut self) {
        self.news_from = Some(0);
    }

    /// The next task whose agent may have something to receive.
    #[inline]
    pub(crate) fn next_waiter(&mut self) -> Option<Waker> {
        let mut slot = self.news_from.take().filter(|_| Part::Agents.is_used())?;
        while let Some(agent) = self.table.next_from(&mut slot, |_| true) {
            let record = self.table.get_mut(agent).ok().filter(|record| record.may_have_news());
            if let Some(waker) = record.and_then(|record| record.waiter.take()) {
                self.news_from = Some(slot);
                return Some(waker);
            }
        }
        None
    }
}

/// Hands a datagram to its agent, or gives the status for a request that has none.
fn dispatch(
    table: &mut Table<Agent, AgentRecord>,
    from: &MadAddress,
    mad: &Datagram,
    post: &mut Post<'_>,
) -> Result<(), MadStatus> {
    let (header, port) = (Header::of_datagram(mad), from.path().port());
    if header.base_version() != Header::BASE_VERSION {
        return Err(MadStatus::BAD_VERSION);
    }
    let packet = rmpp::parse(header.class(), mad);
    if let Some(packet) = packet.filter(|packet| !matches!(packet, Ok(Packet::Data { .. })))
        && table
            .values_mut()
            .any(|agent| agent.port == port && agent.on_control(from, mad, packet, post))
    {
        return Ok(());
    }
    let is_response = header.method().is_response();
    let is_for = |agent: &AgentRecord| {
        if is_response { agent.tag == header.agent_tag() } else { agent.takes(&header, mad) }
    };
    if let Some(agent) = table.values_mut().find(|agent| agent.port == port && is_for(agent)) {
        agent.on_message(from, mad, post);
        return Ok(());
    }
    let mut servers = table.iter().filter(|(_, agent)| agent.config.methods().bits() != 0);
    let is_known = servers.any(|(_, agent)| agent.port == port && agent.serves(&header, mad));
    if is_known && !is_response {
        return Err(MadStatus::UNSUPPORTED_METHOD);
    }
    unclaimed(&header, post.counters)
}

/// Counts a response that no agent waits for, or gives the status for a request of a class that none serves.
fn unclaimed(header: &Header, counters: &mut MadCounters) -> Result<(), MadStatus> {
    if header.base_version() != Header::BASE_VERSION || !header.method().is_response() {
        return Err(MadStatus::BAD_VERSION);
    }
    count(&mut counters.unmatched);
    Ok(())
}
