//! The client's side of one test.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bareverbs::{
    Buffer, Completion, ConnectParams, Endpoint, EndpointState, Opcode, Port, Refused, RemoteAddr,
    Request,
};
use bareverbs_shim::{AnyDevice, HostDevice};

use super::protocol::{Operation, Plan, Signal, decode_place};
use super::queues::{CUT_SHORT, DAMAGED, Queues, has_ended};
use super::tape::Tape;
use crate::interrupt;
use crate::output::counted;
use crate::peer::Peer;

const HEARTBEAT: Duration = Duration::from_millis(100);

/// When a run stops posting.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Messages(u64),
    Time(Duration),
}

pub(super) struct Client {
    peer: Peer,
    plan: Plan,
    queues: Queues,
    endpoint: Endpoint,
    place: RemoteAddr,
    tape: Tape,
    /// Room for reads.
    spare: Vec<Buffer>,
    posted: u64,
    acknowledged: u64,
    echoed: u64,
    /// When the server last heard a signal, or `None` while one is on its way.
    signalled: Option<Instant>,
    verdict: Option<u64>,
}

impl Client {
    pub(super) fn connect(device: &mut HostDevice, peer: Peer, plan: Plan) -> Result<Self> {
        let receive_len = if plan.is_echoed() { plan.len() } else { 0 };
        // Beyond the messages, there is room for a heartbeat and for the last signal.
        let queues = Queues::new(device, Port::FIRST, (plan.depth + 2, 1), receive_len)?;
        let tape = Tape::new(Tape::record(device, queues.pd, &plan)?.into(), &plan);
        let spare = match plan.operation {
            Operation::Read => queues.buffers(device, plan.depth, plan.len())?,
            Operation::Send | Operation::Write => Vec::new(),
        };
        let request = plan.encode();
        let params = ConnectParams::new().with_private_data(&request);
        let endpoint =
            device.connect(queues.qp, peer.address, &params).map_err(|error| peer.blame(error))?;
        let place = peer.wait(device, |device| {
            has_ended(device, endpoint)?;
            let info = device.endpoint(endpoint)?;
            Ok((info.state() != EndpointState::Connecting)
                .then(|| decode_place(info.private_data())))
        })?;
        let place = place
            .with_context(|| format!("{} is not this version of `bareverbs perf`", peer.address))?;
        Ok(Self {
            peer,
            plan,
            queues,
            endpoint,
            place,
            tape,
            spare,
            posted: 0,
            acknowledged: 0,
            echoed: 0,
            signalled: Some(Instant::now()),
            verdict: None,
        })
    }

    /// Keeps the window full until `limit` or an interrupt, lets it drain, and says how many
    /// messages there were. `lap` gets the time from each posting to the next completion.
    pub(super) fn run(
        &mut self,
        device: &mut HostDevice,
        limit: Limit,
        mut lap: impl FnMut(Duration),
    ) -> Result<u64> {
        let (peer, first, start) = (self.peer, self.posted, Instant::now());
        loop {
            let now = Instant::now();
            let end = match limit {
                _ if interrupt::has_come() => self.posted,
                Limit::Messages(count) => first.saturating_add(count),
                Limit::Time(time) if now - start < time || self.posted == first => u64::MAX,
                Limit::Time(_) => self.posted,
            };
            let completed = self.completed();
            if completed == end {
                return Ok(end - first);
            }
            self.post(device, end.min(completed + u64::from(self.plan.depth)))?;
            peer.wait(device, |device| self.reap(device, |this| this.completed() > completed))?;
            lap(now.elapsed());
            let is_overdue = self.signalled.is_some_and(|at| at + HEARTBEAT < now);
            if is_overdue && self.plan.operation != Operation::Send {
                self.signal(device, Signal::Heartbeat)?;
            }
        }
    }

    /// Gets the server's verdict, and disconnects.
    pub(super) fn finish(mut self, device: &mut HostDevice) -> Result<()> {
        let (peer, endpoint) = (self.peer, self.endpoint);
        self.signal(device, Signal::Done)?;
        peer.wait(device, |device| self.reap(device, |this| this.verdict.is_some()))?;
        device.disconnect(endpoint)?;
        // The test is over, so a server that does not answer the goodbye fails nothing.
        let _ = peer.wait(device, |device| Ok(has_ended(device, endpoint)?.then_some(())));
        let damaged = self.verdict.unwrap_or_default();
        ensure!(damaged == 0, "{} found {} damaged", peer.address, counted(damaged, "message"));
        drop((self.tape, self.spare));
        device.destroy_endpoint(endpoint)?;
        while let Some(event) = device.next_event() {
            device.ack_event(event);
        }
        Ok(self.queues.close(device)?)
    }

    fn completed(&self) -> u64 {
        if self.plan.is_echoed() { self.echoed.min(self.acknowledged) } else { self.acknowledged }
    }

    /// Posts the messages before number `end`, with one doorbell.
    fn post(&mut self, device: &mut AnyDevice, end: u64) -> bareverbs::Result<()> {
        let mut batch = device.batch(self.queues.qp)?;
        for index in self.posted..end {
            match self.plan.operation {
                Operation::Send => {
                    let send = Request::send(self.tape.message(index)?);
                    batch.post_send(send.with_context(index)).map_err(Refused::discard)?;
                }
                Operation::Write => {
                    let slot = self.place.offset(self.plan.slot(index).into());
                    let write = Request::write(self.tape.message(index)?, slot);
                    batch.post_send(write.with_context(index)).map_err(Refused::discard)?;
                }
                Operation::Read => {
                    let stretch = self.place.offset(Tape::offset(index) as u64);
                    let read = Request::read(self.spare.pop().ok_or(CUT_SHORT)?, stretch);
                    batch.post_send(read.with_context(index)).map_err(Refused::discard)?;
                }
            }
            self.posted += 1;
        }
        Ok(())
    }

    fn signal(&mut self, device: &mut AnyDevice, signal: Signal) -> bareverbs::Result<()> {
        self.signalled = None;
        let number = self.posted.into();
        device.post_send(self.queues.qp, signal.request(&number)).map_err(Refused::discard)
    }

    /// Takes in the completions, and gives `Some` if `is_enough` then.
    fn reap(
        &mut self,
        device: &mut AnyDevice,
        is_enough: impl Fn(&Self) -> bool,
    ) -> bareverbs::Result<Option<()>> {
        let has_ended = has_ended(device, self.endpoint)?;
        while let Some(completion) = self.queues.next(device)? {
            self.on_completion(device, completion)?;
        }
        match is_enough(self) {
            false if has_ended => Err(CUT_SHORT),
            is_enough => Ok(is_enough.then_some(())),
        }
    }

    fn on_completion(
        &mut self,
        device: &mut AnyDevice,
        mut done: Completion,
    ) -> bareverbs::Result<()> {
        match (done.opcode(), done.take_buffer()) {
            (Opcode::Recv, Some(buffer)) => {
                let bytes = &buffer[..done.byte_len()];
                match Signal::received(&done, bytes) {
                    Some((Signal::Verdict, damaged)) => self.verdict = Some(damaged),
                    None if self.tape.is_message(self.echoed, bytes) => self.echoed += 1,
                    _ => return Err(DAMAGED),
                }
                return self.queues.post_recv(device, buffer);
            }
            _ if done.context() == Signal::CONTEXT => self.signalled = Some(Instant::now()),
            (_, Some(read)) if !self.tape.is_message(done.context(), &read) => return Err(DAMAGED),
            (_, read) => {
                self.spare.extend(read);
                self.acknowledged += 1;
            }
        }
        Ok(())
    }
}
