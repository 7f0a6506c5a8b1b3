//! The requests of one QP, and the model that says what each must do.

use std::ops::Range;

use bareverbs::{
    Access, Buffer, Completion, Exposed, Inline, Opcode, Qp, QpConfig, QpState, Request, Source,
    Status,
};

use super::plan::{Connection, MAX_INLINE, MEMORY, Step, Verb};
use crate::support::{BLANK, Side, contents, pattern};

/// A step, with what the model says of it.
struct Work {
    step: Step,
    place: Range<usize>,
    /// What the request's own memory holds once it has completed.
    bytes: Vec<u8>,
    /// A read may see a later change unless that has a fence.
    is_fenced: bool,
}

impl Work {
    fn immediate(&self) -> Option<u32> {
        match self.step.verb {
            Verb::Send { immediate } | Verb::Write { immediate } => immediate,
            _ => None,
        }
    }

    fn is_inline(&self) -> bool {
        let fits = self.step.is_inline && self.bytes.len() <= MAX_INLINE as usize;
        fits && matches!(self.step.verb, Verb::Send { .. } | Verb::Write { .. })
    }

    fn takes_receive(&self) -> bool {
        matches!(self.step.verb, Verb::Send { .. } | Verb::Write { immediate: Some(_) })
    }

    fn opcode(&self) -> Opcode {
        match self.step.verb {
            Verb::Send { .. } => Opcode::Send,
            Verb::Write { .. } => Opcode::Write,
            Verb::Read => Opcode::Read,
            Verb::FetchAdd { .. } => Opcode::FetchAdd,
            Verb::CompareSwap { .. } => Opcode::CompareSwap,
        }
    }
}

/// Runs `steps` on `memory`, one after another.
fn model(steps: &[Step], memory: &mut [u8], salt: u64) -> Vec<Work> {
    let mut open_reads: Vec<Range<usize>> = Vec::new();
    let work = |(&step, salt): (&Step, u64)| {
        let is_atomic = matches!(step.verb, Verb::FetchAdd { .. } | Verb::CompareSwap { .. });
        let (len, align) = if is_atomic { (8, 8) } else { (step.len, 1) };
        let start = step.offset.min(MEMORY - len) / align * align;
        let place = start..start + len;
        let old = memory[place.clone()].to_vec();
        let word = || u64::from_ne_bytes(old[..].try_into().unwrap());
        let (bytes, stored) = match step.verb {
            Verb::Send { .. } => (pattern(len, salt), None),
            Verb::Write { .. } => (pattern(len, salt), Some(pattern(len, salt))),
            Verb::FetchAdd { add } => {
                (old.clone(), Some(word().wrapping_add(add).to_ne_bytes().into()))
            }
            Verb::CompareSwap { hits: true, new } => (old, Some(new.to_ne_bytes().into())),
            Verb::CompareSwap { .. } | Verb::Read => (old, None),
        };
        let overlaps = |read: &Range<usize>| read.start < place.end && place.start < read.end;
        let is_fenced = stored.is_some() && open_reads.iter().any(overlaps);
        if is_fenced {
            open_reads.clear();
        } else if matches!(step.verb, Verb::Read) {
            open_reads.push(place.clone());
        }
        if let Some(stored) = stored {
            memory[place.clone()].copy_from_slice(&stored);
        }
        Work { step, place, bytes, is_fenced }
    };
    steps.iter().zip(salt..).map(work).collect()
}

/// `bytes` in uneven segments, some of them empty, each between two guard bytes.
fn scatter(side: &mut Side, mut bytes: &[u8], segments: usize) -> Vec<Buffer> {
    let segment = |left: usize| {
        let part =
            bytes.split_off(..if left == 0 { bytes.len() } else { bytes.len() / 3 }).unwrap();
        let mut buffer = side.buffer(&[&[BLANK], part, &[BLANK]].concat());
        buffer.set_range(1..=part.len()).unwrap();
        buffer
    };
    (0..segments).rev().map(segment).collect()
}

fn gather(done: &mut Completion) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(mut buffer) = done.take_buffer() {
        bytes.extend(&*buffer);
        buffer.reset_range();
        assert_eq!([buffer[0], buffer[buffer.len() - 1]], [BLANK; 2], "a guard byte");
    }
    bytes
}

enum Prepared<'a> {
    Tokens(Request<Vec<Buffer>>),
    Inline(Request<Inline<'a>>),
}

/// Counts of requests.
#[derive(Default)]
struct Progress {
    posted: usize,
    completed: usize,
}

pub(super) struct Flow {
    /// The side that makes the requests.
    from: usize,
    /// Its QP, and the target's.
    qps: [(Qp, QpConfig); 2],
    work: Vec<Work>,
    /// The work that takes a receive.
    messages: Vec<usize>,
    target: Exposed,
    expected: Vec<u8>,
    sends: Progress,
    receives: Progress,
}

impl Flow {
    pub(super) fn new(sides: &mut [Side; 2], from: usize, qps: [Qp; 2], plan: &Connection) -> Self {
        let salt = u64::from(plan.psns[from]);
        let mut expected = pattern(MEMORY, salt + 1000);
        let target = sides[1 - from].exposed(&expected, Access::REMOTE);
        let work = model(&plan.steps[from], &mut expected, salt);
        Self {
            from,
            qps: [0, 1].map(|end| (qps[end], sides[from ^ end].qp_config(qps[end]).unwrap())),
            messages: (0..work.len()).filter(|&index| work[index].takes_receive()).collect(),
            work,
            target,
            expected,
            sends: Progress::default(),
            receives: Progress::default(),
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.sends.completed == self.work.len() && self.receives.completed == self.messages.len()
    }

    pub(super) fn qp_state(&self, sides: &[Side; 2]) -> QpState {
        sides[self.from].query_qp(self.qps[0].0).unwrap().state()
    }

    pub(super) fn check_memory(&self) {
        assert!(contents(&self.target) == self.expected, "the target's memory is not the model's");
    }

    /// Checks the completions that have come, and fills the queues again.
    pub(super) fn step(&mut self, sides: &mut [Side; 2]) {
        let (source, target) = (self.from, 1 - self.from);
        while let Some(done) = sides[source].poll_cq(self.qps[0].1.send_cq()).unwrap() {
            self.check_send(done);
        }
        while let Some(done) = sides[target].poll_cq(self.qps[1].1.recv_cq()).unwrap() {
            self.check_receive(done);
        }
        self.post_receives(&mut sides[target]);
        self.post_sends(&mut sides[source]);
    }

    fn check_send(&mut self, mut done: Completion) {
        let (index, work) = (self.sends.completed, &self.work[self.sends.completed]);
        assert_eq!(
            (done.status(), done.context(), done.opcode(), done.byte_len()),
            (Status::Success, index as u64, work.opcode(), work.bytes.len())
        );
        let expected = if work.is_inline() { &[][..] } else { &work.bytes };
        assert!(gather(&mut done) == expected, "request {index} came back with the wrong bytes");
        self.sends.completed += 1;
    }

    fn check_receive(&mut self, mut done: Completion) {
        let index = self.receives.completed;
        assert_eq!((done.status(), done.context()), (Status::Success, index as u64));
        let work = &self.work[*self.messages.get(index).expect("a message came twice")];
        let is_send = work.opcode() == Opcode::Send;
        assert_eq!(done.opcode(), if is_send { Opcode::Recv } else { Opcode::RecvWrite });
        assert_eq!((done.byte_len(), done.immediate()), (work.bytes.len(), work.immediate()));
        let mut expected = if is_send { work.bytes.clone() } else { Vec::new() };
        expected.resize(self.room(index), BLANK);
        assert!(gather(&mut done) == expected, "receive {index} has the wrong bytes");
        self.receives.completed += 1;
    }

    /// The length of a receive: exact, or with a little to spare.
    fn room(&self, index: usize) -> usize {
        self.messages.get(index).map_or(MEMORY, |&work| self.work[work].bytes.len() + index % 3)
    }

    /// One more receive is posted than there are messages, to catch one that is delivered twice.
    fn post_receives(&mut self, side: &mut Side) {
        let (qp, config) = self.qps[1];
        let limit = self.receives.completed + config.sizes().recv_depth() as usize;
        for index in self.receives.posted..limit.min(self.messages.len() + 1) {
            let room = scatter(side, &vec![BLANK; self.room(index)], 1 + index % 4);
            side.post_recv(qp, room, index as u64).unwrap();
            self.receives.posted += 1;
        }
    }

    fn post_sends(&mut self, side: &mut Side) {
        let (qp, config) = self.qps[0];
        let limit = self.sends.completed + config.sizes().send_depth() as usize;
        let due: Vec<_> = (self.sends.posted..limit.min(self.work.len())).collect();
        for run in due.chunk_by(|_, &next| self.work[next].step.is_batched) {
            let mut requests: Vec<_> = run.iter().map(|&index| self.prepare(side, index)).collect();
            if run.len() == 1 {
                match requests.remove(0) {
                    Prepared::Tokens(request) => side.post_send(qp, request).unwrap(),
                    Prepared::Inline(request) => side.post_send(qp, request).unwrap(),
                }
                continue;
            }
            let mut batch = side.batch(qp).unwrap();
            requests.into_iter().for_each(|request| match request {
                Prepared::Tokens(request) => batch.post_send(request).unwrap(),
                Prepared::Inline(request) => batch.post_send(request).unwrap(),
            });
        }
        self.sends.posted += due.len();
    }

    fn prepare(&self, side: &mut Side, index: usize) -> Prepared<'_> {
        let work = &self.work[index];
        let at = self.target.remote().offset(work.place.start as u64);
        let mut blank = || scatter(side, &vec![BLANK; work.bytes.len()], work.step.segments);
        let request = match work.step.verb {
            Verb::Read => Request::read(blank(), at),
            Verb::FetchAdd { add } => Request::fetch_add(blank(), at, add),
            Verb::CompareSwap { hits, new } => {
                let old = u64::from_ne_bytes(work.bytes[..].try_into().unwrap());
                Request::compare_swap(blank(), at, if hits { old } else { !old }, new)
            }
            _ if work.is_inline() => {
                return Prepared::Inline(self.dress(self.push(Inline(&work.bytes), work), index));
            }
            _ => self.push(scatter(side, &work.bytes, work.step.segments), work),
        };
        Prepared::Tokens(self.dress(request, index))
    }

    /// A send or a write.
    fn push<S: Source>(&self, from: S, work: &Work) -> Request<S> {
        match work.step.verb {
            Verb::Send { .. } => Request::send(from),
            _ => Request::write(from, self.target.remote().offset(work.place.start as u64)),
        }
    }

    fn dress<S>(&self, request: Request<S>, index: usize) -> Request<S> {
        let (work, mut request) = (&self.work[index], request.with_context(index as u64));
        if let Some(immediate) = work.immediate() {
            request = request.with_immediate(immediate);
        }
        if work.is_fenced { request.fenced() } else { request }
    }
}
