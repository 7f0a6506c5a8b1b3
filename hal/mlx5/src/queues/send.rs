//! A send queue: entries of whole blocks, built in place.

use bareverbs::provider::{Block, Gate};
use bareverbs::raw::{Operation, Payload, SendRequest};
use bareverbs::{Arena, Error, Opcode, Result, Status};
use bareverbs_hal::barrier;
use zerocopy::transmute;

use super::Vector;
use super::wqe::{self, Code, Control, UNITS_PER_BLOCK, Unit};
use crate::card::{Doorbell, Number, Uar};
use crate::memory::{Record, Ring, Span};

/// What the driver keeps of a request. It never trusts the ring for this.
#[derive(Clone, Copy)]
pub(crate) struct Sent {
    pub(crate) wr_id: u64,
    /// Its first block.
    block: u16,
    pub(crate) opcode: Opcode,
    is_signaled: bool,
}

pub(crate) struct SendQueue {
    /// Of blocks.
    ring: Ring<[u64; 8]>,
    record: Record,
    doorbell: usize,
    /// The queue's number, where a [`Control`] has it.
    number: u32,
    /// A power of two of them, at least `depth`.
    requests: Block<Sent>,
    depth: u32,
    /// Counts of requests: posted, finished, and shown to the card.
    head: u32,
    tail: u32,
    rung: u32,
    next_block: u32,
    /// The first half of the newest entry's control segment.
    newest: u64,
    /// The card is shown nothing more until a neighbour's address is known.
    pub(crate) is_held: bool,
}

/// An entry that is being built.
pub(crate) struct Entry<'a> {
    queue: &'a mut SendQueue,
    /// Units so far, with the control segment.
    len: u32,
}

const fn low(count: u32) -> u16 {
    (count & 0xffff) as u16
}

/// Where in its block a unit starts.
#[inline]
const fn first_word(unit: u32) -> usize {
    ((unit % UNITS_PER_BLOCK) << 1) as usize
}

impl SendQueue {
    const fn slots(depth: u32) -> usize {
        (depth as usize).next_power_of_two()
    }

    pub(crate) const fn bytes(depth: u32) -> usize {
        Arena::bytes_for::<Sent>(Self::slots(depth))
    }

    /// `ring` has room for `depth` entries of the largest size that will be posted.
    pub(crate) fn new(
        arena: Arena,
        depth: u32,
        [ring, record]: [Span; 2],
        uar: Uar,
    ) -> Result<Self> {
        let unused = Sent { wr_id: 0, block: 0, opcode: Opcode::Send, is_signaled: false };
        Ok(Self {
            ring: ring.ring()?,
            record: Record::new(record)?,
            doorbell: uar.send(),
            number: 0,
            requests: arena.block(Self::slots(depth), |_| unused)?,
            depth,
            head: 0,
            tail: 0,
            rung: 0,
            next_block: 0,
            newest: 0,
            is_held: false,
        })
    }

    pub(crate) const fn set_number(&mut self, number: Number) {
        self.number = number.0 << 8;
    }

    /// Follows the card's own reset of the queue.
    pub(crate) fn reset(&mut self) {
        (self.head, self.tail, self.rung, self.next_block, self.is_held) = (0, 0, 0, 0, false);
        self.record.set_second(0);
    }

    /// The count of requests so far. One that is `depth` back has finished, if there is room.
    pub(crate) const fn posted(&self) -> u32 {
        self.head
    }

    #[inline]
    fn request(&mut self, count: u32) -> Option<&mut Sent> {
        let mask = self.requests.len().wrapping_sub(1);
        self.requests.get_mut(count as usize & mask)
    }

    /// `at` counts units from the ring's start.
    #[inline]
    fn unit(&self, at: u32) -> Unit {
        let (block, first) = (self.ring.entry(at / UNITS_PER_BLOCK), first_word(at));
        [block.word(first), block.word(first | 1)]
    }

    #[inline]
    fn set_unit(&mut self, at: u32, unit: Unit) {
        self.ring.entry(at / UNITS_PER_BLOCK).set(first_word(at), unit);
    }

    /// Builds an entry of one block for each request, with `flags` besides its own. Adds none to the
    /// queue unless all pass `gate`, have bytes, and fit.
    #[inline]
    pub(super) fn push_plain(
        &mut self,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
        flags: u32,
    ) -> Option<()> {
        let room = self.depth.wrapping_sub(self.head.wrapping_sub(self.tail));
        let len = u32::try_from(requests.len()).ok().filter(|len| (1..=room).contains(len))?;
        self.newest = match requests {
            // This saves it a loop's preparations.
            [request] => self.build_plain(0, request, gate, flags)?,
            _ => (0..)
                .zip(requests)
                .try_fold(0, |_, (ahead, request)| self.build_plain(ahead, request, gate, flags))?,
        };
        self.head = self.head.wrapping_add(len);
        self.next_block = self.next_block.wrapping_add(len);
        Some(())
    }

    /// Builds the entry that comes `ahead` blocks after the newest, and gives what rings for it.
    #[inline(always)]
    fn build_plain(
        &mut self,
        ahead: u32,
        request: &SendRequest<'_>,
        gate: Gate<'_>,
        flags: u32,
    ) -> Option<u64> {
        let (wr_id, flags) = (request.wr_id(), flags | Control::flags_for(request.flags()));
        gate.pass(
            request,
            #[inline(always)]
            |operation, segment| {
                let local = (segment.byte_len() != 0).then(|| wqe::local(segment))?;
                let (code, remote) = match *operation {
                    Operation::Write(to) => (Code::Write, Some(wqe::remote(to))),
                    Operation::Read(from) => (Code::Read, Some(wqe::remote(from))),
                    _ => (Code::Send, None),
                };
                let (block, opcode) =
                    (low(self.next_block.wrapping_add(ahead)), operation.opcode());
                let last: u32 = if remote.is_some() { 2 } else { 1 };
                let control @ [first, _] =
                    Control::unit(block, code, [self.number, last.wrapping_add(1), flags, 0]);
                *self.request(self.head.wrapping_add(ahead))? =
                    Sent { wr_id, block, opcode, is_signaled: flags & Control::SIGNALED != 0 };
                let entry = self.ring.entry(block.into());
                entry.set(0, control);
                if let Some(remote) = remote {
                    entry.set(first_word(1), remote);
                }
                entry.set(first_word(last), local);
                Some(first)
            },
        )?
    }

    #[inline]
    pub(crate) fn begin(&mut self) -> Result<Entry<'_>> {
        if self.head.wrapping_sub(self.tail) >= self.depth {
            return Err(Error::new(Status::NoMoreEntries, "send_depth"));
        }
        Ok(Entry { queue: self, len: 1 })
    }

    /// Has the card report the newest request, unless it has been shown that already.
    #[inline]
    pub(crate) fn signal_newest(&mut self) {
        let is_new = self.rung != self.head;
        if let Some(request) = self.request(self.head.wrapping_sub(1)).filter(|_| is_new) {
            request.is_signaled = true;
            let at = u32::from(request.block).wrapping_mul(UNITS_PER_BLOCK);
            let mut control: Control = transmute!(self.unit(at));
            control.flags.set(control.flags.get() | Control::SIGNALED);
            self.set_unit(at, transmute!(control));
        }
    }

    /// Shows the card all that it has not seen.
    #[inline]
    pub(crate) fn ring(&mut self, card: &(impl Doorbell + ?Sized)) {
        if self.rung != self.head && !self.is_held {
            self.rung = self.head;
            barrier::before_device_reads();
            self.record.set_second(low(self.next_block).into());
            card.ring(self.doorbell, self.newest.to_ne_bytes());
        }
    }

    /// Finishes the request that starts at `block`, and all before it.
    #[inline]
    pub(crate) fn retire(&mut self, block: u16) -> Option<&Sent> {
        let (mut count, mask) = (self.tail, self.requests.len().checked_sub(1)?);
        while count != self.rung {
            let request = self.requests.get(count as usize & mask)?;
            count = count.wrapping_add(1);
            if request.block == block {
                self.tail = count;
                return Some(request);
            }
        }
        None
    }

    /// The first block of the last outstanding request that is sure to be reported.
    pub(super) fn last_to_report(&self) -> Option<u16> {
        let mask = self.requests.len().wrapping_sub(1);
        let counts = (0..self.rung.wrapping_sub(self.tail)).map(|at| self.tail.wrapping_add(at));
        let mut requests = counts.filter_map(|count| self.requests.get(count as usize & mask));
        requests.rfind(|request| request.is_signaled).map(|request| request.block)
    }

    /// Lets `settle` complete the address of each datagram that is held back, and says whether it has
    /// settled them all.
    pub(crate) fn settle_datagrams(&mut self, mut settle: impl FnMut(&mut Vector) -> bool) -> bool {
        let mut are_settled = true;
        for ahead in 0..self.head.wrapping_sub(self.rung) {
            let Some(&mut Sent { block, .. }) = self.request(self.rung.wrapping_add(ahead)) else {
                break;
            };
            let places =
                [1, 2, 3].map(|unit| u32::from(block).wrapping_mul(UNITS_PER_BLOCK) | unit);
            let mut vector: Vector = transmute!(places.map(|at| self.unit(at)));
            if !vector.has_mac() {
                are_settled &= settle(&mut vector);
                let units: [Unit; 3] = transmute!(vector);
                places.into_iter().zip(units).for_each(|(at, unit)| self.set_unit(at, unit));
            }
        }
        are_settled
    }
}

impl Entry<'_> {
    /// Keeps the queue from the card until it is no longer [held](SendQueue::is_held).
    pub(super) const fn hold(&mut self) {
        self.queue.is_held = true;
    }

    #[inline]
    pub(crate) fn put(&mut self, unit: Unit) {
        let start = self.queue.next_block.wrapping_mul(UNITS_PER_BLOCK);
        self.queue.set_unit(start.wrapping_add(self.len), unit);
        self.len = self.len.wrapping_add(1);
    }

    #[inline]
    pub(crate) fn put_payload(&mut self, payload: Payload<'_>) {
        match payload {
            Payload::Segments(list) => wqe::segments(list).for_each(|unit| self.put(unit)),
            Payload::Inline([]) => {}
            Payload::Inline(bytes) => self.put_inline(bytes),
        }
    }

    #[inline]
    fn put_inline(&mut self, bytes: &[u8]) {
        fn padded<const LEN: usize>(bytes: &[u8]) -> [u8; LEN] {
            bytes.first_chunk().copied().unwrap_or_else(|| {
                let mut padded = [0; LEN];
                padded.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
                padded
            })
        }
        let count = (u32::try_from(bytes.len()).unwrap_or(0) | wqe::INLINE).to_be();
        let [a, b, c]: [u32; 3] = transmute!(padded::<12>(bytes));
        self.put(transmute!([count, a, b, c]));
        let rest = bytes.get(12..).unwrap_or_default();
        rest.chunks(16).for_each(|part| self.put(transmute!(padded::<16>(part))));
    }

    /// Ends the entry. The card sees it at the next [`ring`](SendQueue::ring).
    #[inline]
    pub(crate) fn finish(self, wr_id: u64, opcode: Opcode, code: Code, flags: u32, immediate: u32) {
        let Self { queue, len } = self;
        let block = low(queue.next_block);
        let control = Control::unit(block, code, [queue.number, len, flags, immediate]);
        queue.ring.entry(queue.next_block).set(0, control);
        [queue.newest, _] = control;
        if let Some(request) = queue.request(queue.head) {
            *request = Sent { wr_id, block, opcode, is_signaled: flags & Control::SIGNALED != 0 };
        }
        queue.head = queue.head.wrapping_add(1);
        queue.next_block = queue.next_block.wrapping_add(len.div_ceil(UNITS_PER_BLOCK));
    }
}
