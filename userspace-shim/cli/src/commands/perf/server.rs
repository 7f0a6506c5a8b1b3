//! The server's side of one test.

use bareverbs::{
    Access, Completion, ConnectParams, Endpoint, Error, Exposed, Listener, Opcode, Refused,
    RemoteAddr, Request, Result, Rkey, Status,
};
use bareverbs_shim::AnyDevice;

use super::protocol::{Operation, Plan, Signal, encode_place};
use super::queues::{CUT_SHORT, DAMAGED, Queues, has_ended};
use super::tape::Tape;
use crate::output::counted;
use crate::serve::{Session, Step};

/// Echoes whose acknowledgements are late, and the verdict.
const SENDS: u32 = 64;

const NOT_A_PLAN: Error =
    Error::new(Status::BadResponse, "the client is not this version of `bareverbs perf`");

pub(super) struct Server {
    listener: Listener,
    endpoint: Option<Endpoint>,
    queues: Option<Queues>,
    test: Option<Test>,
}

struct Test {
    plan: Plan,
    tape: Tape,
    /// Where writes land.
    slots: Option<Exposed>,
    received: u64,
    damaged: u64,
    /// How many messages the client says there were, once it is done.
    total: Option<u64>,
}

impl Session for Server {
    const MAX: usize = 8;
    const UNIT: &str = "test";

    fn new(listener: Listener) -> Self {
        Self { listener, endpoint: None, queues: None, test: None }
    }

    fn step(&mut self, device: &mut AnyDevice) -> Result<Option<Step>> {
        let (Some(endpoint), Some(queues), Some(test)) =
            (self.endpoint, &self.queues, &mut self.test)
        else {
            let request = device.next_request(self.listener)?;
            return request.map(|endpoint| self.accept(device, endpoint)).transpose();
        };
        let (has_ended, was_done) = (has_ended(device, endpoint)?, test.total.is_some());
        let mut is_alive = false;
        while let Some(completion) = queues.next(device)? {
            is_alive = true;
            if completion.opcode() == Opcode::Recv {
                test.on_receive(device, queues, completion)?;
            }
        }
        match test.total {
            _ if is_alive => Ok(Some(Step::Worked((test.total.is_some() && !was_done).into()))),
            _ if !has_ended => Ok(None),
            None => Err(CUT_SHORT),
            Some(_) if test.damaged > 0 => Err(DAMAGED),
            Some(total) => {
                let Plan { operation, measure, size, is_last, .. } = test.plan;
                let messages = counted(total, "message");
                let summary = format!("{operation} {measure}, {messages} of {size} bytes");
                Ok(Some(Step::Finished { summary, is_client_done: is_last }))
            }
        }
    }

    fn close(self, device: &mut AnyDevice) -> Result<()> {
        drop(self.test);
        self.endpoint.map_or(Ok(()), |endpoint| device.destroy_endpoint(endpoint))?;
        self.queues.map_or(Ok(()), |queues| queues.close(device))
    }
}

impl Server {
    /// On a failure the request stays unanswered, and closing rejects it.
    fn accept(&mut self, device: &mut AnyDevice, endpoint: Endpoint) -> Result<Step> {
        self.endpoint = Some(endpoint);
        let request = device.endpoint(endpoint)?;
        let (port, peer) = (request.port(), request.peer());
        let plan = Plan::decode(request.private_data()).ok_or(NOT_A_PLAN)?;
        // A send is acknowledged before its receive is posted again, so the client can be a whole
        // window ahead.
        let (receives, receive_len) = match plan.operation {
            Operation::Send => (2 * plan.depth + 1, plan.len()),
            Operation::Write | Operation::Read => (4, 0),
        };
        let queues = self.queues.insert(Queues::new(device, port, (SENDS, receives), receive_len)?);

        let tape = Tape::record(device, queues.pd, &plan)?;
        let tape = match plan.operation {
            Operation::Read => device.publish(tape).map_err(Refused::discard)?,
            Operation::Send | Operation::Write => tape.into(),
        };
        let mut slots = None;
        if plan.operation == Operation::Write {
            let room = device.allocate(queues.pd, plan.depth as usize * plan.len())?;
            slots = Some(device.expose(room, Access::REMOTE_WRITE).map_err(Refused::discard)?);
        }
        let place = slots.as_ref().map(Exposed::remote).or(tape.remote());
        let place = encode_place(place.unwrap_or(RemoteAddr::new(0, Rkey::new(0))));
        device.accept(endpoint, queues.qp, &ConnectParams::new().with_private_data(&place))?;
        let tape = Tape::new(tape, &plan);
        self.test = Some(Test { plan, tape, slots, received: 0, damaged: 0, total: None });
        Ok(Step::Accepted(peer))
    }
}

impl Test {
    fn on_receive(
        &mut self,
        device: &mut AnyDevice,
        queues: &Queues,
        mut completion: Completion,
    ) -> Result<()> {
        let buffer = completion.take_buffer().ok_or(CUT_SHORT)?;
        let bytes = &buffer[..completion.byte_len()];
        match Signal::received(&completion, bytes) {
            Some((Signal::Done, total)) => {
                self.damaged = self.damaged.saturating_add(self.final_check(total)?);
                self.total = Some(total);
                let verdict = self.damaged.into();
                let verdict = Signal::Verdict.request(&verdict);
                device.post_send(queues.qp, verdict).map_err(Refused::discard)?;
            }
            Some(_) => {}
            None => {
                self.damaged += u64::from(!self.tape.is_message(self.received, bytes));
                if self.plan.is_echoed() {
                    let echo = Request::send(self.tape.message(self.received)?);
                    device.post_send(queues.qp, echo).map_err(Refused::discard)?;
                }
                self.received += 1;
            }
        }
        queues.post_recv(device, buffer)
    }

    /// Counts the sends that are missing, or the slots that do not hold their last write.
    fn final_check(&self, total: u64) -> Result<u64> {
        let Some(slots) = &self.slots else {
            let expected = if self.plan.operation == Operation::Send { total } else { 0 };
            return Ok(expected.abs_diff(self.received));
        };
        let (mut bytes, mut damaged) = (vec![0; self.plan.len()], 0);
        for index in total.saturating_sub(self.plan.depth.into())..total {
            slots.read(self.plan.slot(index) as usize, &mut bytes)?;
            damaged += u64::from(!self.tape.is_message(index, &bytes));
        }
        Ok(damaged)
    }
}
