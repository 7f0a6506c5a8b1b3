//! What core keeps for each CQ and QP, and the checks that a request must pass against it.

use core::task::Waker;

use super::ledger::{Ledger, List};
use crate::buffer::Spill;
use crate::error::ensure;
use crate::request::{Operation, Payload, RecvRequest, SendFlags, SendRequest};
use crate::storage::Table;
use crate::{
    Arena, Capacity, CompletionHandler, Cq, Error, Qp, QpConfig, QpSizes, QpState, Qpn, Result,
    Status,
};

/// The most bytes in a message, by the specification.
const MAX_MESSAGE: u64 = 1 << 31;

pub(crate) struct Queues {
    pub(crate) cqs: Table<Cq, CqRecord>,
    pub(crate) qps: Table<Qp, QpRecord>,
    /// Core has made completions ready by itself, and those who wait for them have not been told.
    pub(crate) has_flushed: bool,
}

impl Queues {
    /// The arena bytes for the tables, and for every CQ and QP at its largest.
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        let depth = capacity.queue_depth();
        let spill =
            match spill_slots(&QpSizes::new(depth, depth).with_segments(capacity.segments())) {
                0 => 0,
                slots => Spill::bytes(slots),
            };
        Table::<Cq, CqRecord>::bytes(capacity.cqs())
            .saturating_add(Table::<Qp, QpRecord>::bytes(capacity.qps()))
            .saturating_add(
                Ledger::bytes(capacity.cq_depth()).saturating_mul(capacity.cqs() as usize),
            )
            .saturating_add(spill.saturating_mul(capacity.qps() as usize))
    }
}

pub(crate) struct CqRecord {
    /// A raw CQ has none.
    pub(crate) ledger: Option<Ledger>,
    /// How many queues of QPs complete here.
    pub(crate) users: u32,
    pub(crate) context: u64,
    pub(crate) handler: Option<CompletionHandler>,
    /// The program has armed it, so its handler is due when it notifies.
    pub(crate) is_armed: bool,
    pub(crate) waiter: Option<Waker>,
    pub(crate) unacked_events: u32,
}

impl CqRecord {
    pub(crate) fn new(arena: Arena, depth: u32, raw: bool) -> Result<Self> {
        let ledger = if raw { None } else { Some(Ledger::new(arena, depth)?) };
        Ok(Self {
            ledger,
            users: 0,
            context: 0,
            handler: None,
            is_armed: false,
            waiter: None,
            unacked_events: 0,
        })
    }

    /// Whether the ledger has a completion that was not taken.
    pub(crate) fn has_ready(&self) -> bool {
        self.ledger.as_ref().is_some_and(Ledger::has_ready)
    }

    #[inline]
    pub(super) fn ledger(&mut self) -> Result<&mut Ledger> {
        self.ledger.as_mut().ok_or(Error::new(Status::InvalidParameterMix, "the CQ is a raw one"))
    }
}

pub(crate) struct QpRecord {
    pub(crate) config: QpConfig,
    pub(crate) qpn: Qpn,
    pub(crate) is_raw: bool,
    /// The state as last set or seen. The device may have failed the QP since.
    pub(crate) state: QpState,
    /// The device has failed the QP, but has not yet confirmed that it has stopped.
    pub(crate) failing: bool,
    /// Whether an endpoint is in charge of the QP's state.
    pub(crate) is_bound: bool,
    pub(crate) unacked_events: u32,
    pub(super) may_fetch: bool,
    pub(super) sends: List,
    pub(super) recvs: List,
    pub(super) spill: Option<Spill>,
}

const fn spill_slots(sizes: &QpSizes) -> usize {
    const fn beyond_first(depth: u32, segments: u32) -> usize {
        (depth as usize).saturating_mul(segments.saturating_sub(1) as usize)
    }
    beyond_first(sizes.send_depth(), sizes.send_segments())
        .saturating_add(beyond_first(sizes.recv_depth(), sizes.recv_segments()))
}

impl QpRecord {
    pub(crate) fn new(arena: Arena, config: QpConfig, is_raw: bool) -> Result<Self> {
        let slots = if is_raw { 0 } else { spill_slots(&config.sizes()) };
        Ok(Self {
            config,
            qpn: Qpn::new(0),
            is_raw,
            state: QpState::Reset,
            failing: false,
            is_bound: false,
            unacked_events: 0,
            may_fetch: false,
            sends: List::default(),
            recvs: List::default(),
            spill: if slots > 0 { Some(Spill::new(arena, slots)?) } else { None },
        })
    }

    /// Checks a request for the send queue, and gives its length.
    #[inline]
    pub(crate) fn check_send(&self, request: &SendRequest<'_>) -> Result<u32> {
        let ready = !matches!(self.state, QpState::Reset | QpState::Init | QpState::Rtr);
        ensure(ready, Status::InvalidState, "the QP is not ready to send")?;
        let sizes = self.config.sizes();
        let (operation, payload) = (request.operation(), request.payload());
        match payload {
            Payload::Segments(list) => {
                ensure(
                    list.len() <= sizes.send_segments() as usize,
                    Status::DataOverrun,
                    "send_segments",
                )?;
            }
            Payload::Inline(bytes) => {
                ensure(
                    bytes.len() <= sizes.max_inline() as usize,
                    Status::BufferOverflow,
                    "max_inline",
                )?;
                ensure(
                    !operation.fetches(),
                    Status::InvalidParameterMix,
                    "only sends and writes can be inline",
                )?;
            }
        }
        ensure(SendFlags::all().contains(request.flags()), Status::InvalidParameter, "flags")?;
        let len = message_len(payload)?;
        if operation.fetches() {
            let allowed = self.may_fetch || self.state == QpState::Error;
            ensure(allowed, Status::InvalidState, "the QP's initiator_depth is 0")?;
            ensure(request.immediate().is_none(), Status::InvalidParameterMix, "immediate")?;
            let sized = len == 8 || matches!(operation, Operation::Read(_));
            ensure(sized, Status::InvalidParameter, "an atomic operation needs exactly 8 bytes")?;
        }
        Ok(len)
    }

    /// Checks a request for the receive queue, and gives its length.
    #[inline]
    pub(crate) fn check_recv(&self, request: &RecvRequest<'_>) -> Result<u32> {
        ensure(self.state != QpState::Reset, Status::InvalidState, "the QP is in the reset state")?;
        let fits = request.segments().len() <= self.config.sizes().recv_segments() as usize;
        ensure(fits, Status::DataOverrun, "recv_segments")?;
        message_len(Payload::Segments(request.segments()))
    }
}

#[inline]
fn message_len(payload: Payload<'_>) -> Result<u32> {
    let len = u32::try_from(payload.byte_len()).ok().filter(|&len| u64::from(len) <= MAX_MESSAGE);
    len.ok_or(Error::new(Status::InvalidParameter, "max_message_size"))
}
