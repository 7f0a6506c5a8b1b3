//! The checks that a request must pass before a provider sees it.

use heapless::Vec;

use super::{AhRecord, QpRecord};
use crate::buffer::Spill;
use crate::error::ensure;
use crate::operation::{Destination, Operation};
use crate::request::{
    MAX_MESSAGE, MAX_SEGMENTS, Payload, PostError, RecvRequest, SendFlags, SendRequest, Sge,
};
use crate::storage::Table;
use crate::{Access, Ah, Capabilities, Error, Pd, QpState, QpType, Qpn, Result, Source, Status};

const WRONG_TYPE: &str = "a QP of this type has no such operation";

impl QpRecord {
    /// Checks a request for the send queue, and gives its length.
    #[inline]
    pub(crate) fn check_send(
        &self,
        request: &SendRequest<'_>,
        ahs: &Table<Ah, AhRecord>,
    ) -> Result<u32> {
        let ready = !matches!(self.state, QpState::Reset | QpState::Init | QpState::Rtr);
        ensure(ready, Status::InvalidState, "the QP is not ready to send")?;
        let (sizes, qp_type) = (self.config.sizes(), self.config.qp_type());
        let (operation, payload) = (request.operation(), request.payload());
        match payload {
            Payload::Segments(list) => {
                let fits = list.len() <= sizes.send_segments() as usize;
                ensure(fits, Status::DataOverrun, "send_segments")?;
            }
            Payload::Inline(bytes) => {
                let fits = bytes.len() <= sizes.max_inline() as usize;
                ensure(fits, Status::BufferOverflow, "max_inline")?;
                let subject = "only sends and writes can be inline";
                ensure(!operation.fetches(), Status::InvalidParameterMix, subject)?;
            }
        }
        ensure(SendFlags::all().contains(request.flags()), Status::InvalidParameter, "flags")?;
        let len = message_len(payload)?;
        match operation {
            Operation::Send | Operation::Write(_) if qp_type.is_connected() => Ok(len),
            Operation::SendTo(to) if qp_type.is_datagram() => self.check_datagram(&to, len, ahs),
            _ => {
                ensure(request.immediate().is_none(), Status::InvalidParameterMix, "immediate")?;
                self.check_other(&operation, len)
            }
        }
    }

    #[inline]
    fn check_datagram(&self, to: &Destination, len: u32, ahs: &Table<Ah, AhRecord>) -> Result<u32> {
        let (ah, mix) = (ahs.get(to.ah())?, Status::InvalidParameterMix);
        ensure(ah.pd == self.config.pd(), mix, "the address handle belongs to another PD")?;
        ensure(ah.path.port() == self.port, mix, "the address handle is of another port")?;
        ensure(to.qpn() <= Qpn::MAX, Status::InvalidParameter, "qpn")?;
        ensure(len <= self.max_datagram, Status::InvalidParameter, "the datagram exceeds the MTU")?;
        if let Some(index) = to.pkey_index() {
            self.require(Capabilities::REQUEST_PKEY, "a P_Key for one request")?;
            ensure(index < self.pkeys, Status::InvalidParameter, "pkey_index")?;
        }
        Ok(len)
    }

    /// Checks a request that cannot have immediate data.
    #[inline]
    fn check_other(&self, operation: &Operation, len: u32) -> Result<u32> {
        let qp_type = self.config.qp_type();
        let holds = |valid, subject| ensure(valid, Status::InvalidParameter, subject);
        let empty = || holds(len == 0, "the operation has no payload");
        let answered = || {
            ensure(qp_type == QpType::Rc, Status::InvalidParameterMix, WRONG_TYPE)?;
            let allowed = self.may_fetch || self.state == QpState::Error;
            ensure(allowed, Status::InvalidState, "the QP's initiator_depth is 0")
        };
        match *operation {
            Operation::Read(_) => answered()?,
            Operation::CompareSwap { .. } | Operation::FetchAdd { .. } => {
                answered()?;
                holds(len == 8, "an atomic operation needs exactly 8 bytes")?;
            }
            Operation::AtomicWrite { .. } => {
                self.require(Capabilities::ATOMIC_WRITE, "atomic writes")?;
                return answered().and(empty()).map(|()| 8);
            }
            Operation::SendInvalidate(_) if qp_type == QpType::Rc => {
                self.require(Capabilities::WINDOWS_2, "invalidation")?;
            }
            Operation::Invalidate(_) if qp_type.is_connected() => {
                self.require(Capabilities::WINDOWS_2, "invalidation").and(empty())?;
            }
            Operation::Bind(binding) if qp_type.is_connected() => {
                holds(Access::REMOTE.contains(binding.access()), "access").and(empty())?;
            }
            Operation::Send if qp_type == QpType::RawEthernet => {}
            _ => return Err(Error::new(Status::InvalidParameterMix, WRONG_TYPE)),
        }
        Ok(len)
    }

    #[inline]
    const fn require(&self, capability: Capabilities, subject: &'static str) -> Result<()> {
        ensure(self.capabilities.contains(capability), Status::NotSupported, subject)
    }

    /// Checks a request for the receive queue, and gives its length.
    #[inline]
    pub(crate) fn check_recv(&self, request: &RecvRequest<'_>) -> Result<u32> {
        self.ensure_own_receives()?;
        ensure(self.state != QpState::Reset, Status::InvalidState, "the QP is in the reset state")?;
        check_recv(request, self.config.sizes().recv_segments())
    }

    #[inline]
    pub(super) const fn ensure_own_receives(&self) -> Result<()> {
        let subject = "the QP takes its receives from an SRQ";
        ensure(self.config.srq().is_none(), Status::InvalidParameterMix, subject)
    }
}

#[inline]
pub(super) fn check_recv(request: &RecvRequest<'_>, segments: u32) -> Result<u32> {
    ensure(request.segments().len() <= segments as usize, Status::DataOverrun, "recv_segments")?;
    message_len(Payload::Segments(request.segments()))
}

#[inline]
pub(super) fn message_len(payload: Payload<'_>) -> Result<u32> {
    let len = u32::try_from(payload.byte_len()).ok().filter(|&len| len <= MAX_MESSAGE);
    len.ok_or(Error::new(Status::InvalidParameter, "max_message_size"))
}

/// The requests for `queue` before the first that is refused, and that refusal.
#[inline]
pub(crate) fn check_list<'r, Q, R>(
    queue: Result<&Q>,
    requests: &'r [R],
    check: impl Fn(&Q, &R) -> Result<u32>,
) -> (&'r [R], Result<(), PostError>) {
    let outcome = queue.map_err(|error| PostError::new(0, error)).and_then(|queue| {
        requests.iter().enumerate().try_for_each(|(index, request)| {
            check(queue, request).map(drop).map_err(|error| PostError::new(index, error))
        })
    });
    let valid = outcome.err().map_or(requests.len(), |refused| refused.index());
    (requests.get(..valid).unwrap_or_default(), outcome)
}

/// Lists the bytes of `segments` for a queue in `pd`, and says how many tokens there are.
#[inline]
pub(super) fn list_segments(
    segments: &impl Source,
    pd: Pd,
    list: &mut Vec<Sge, MAX_SEGMENTS>,
) -> Result<usize> {
    let (mut count, mut outcome) = (0usize, Ok(()));
    segments.visit(&mut |span| {
        count = count.saturating_add(1);
        match span.sge(pd) {
            // Some devices read a length of 0 as 2 GiB.
            Ok(sge) if sge.byte_len() == 0 => {}
            // The caller refuses a list that overflows, by its count.
            Ok(sge) => _ = list.push(sge),
            Err(error) => outcome = Err(error),
        }
    });
    outcome.map(|()| count)
}

/// Checks that a request's second and later tokens have somewhere to wait.
#[inline]
pub(super) fn has_slots(spill: Option<&Spill>, count: usize) -> Result<()> {
    let fits = count <= 1 || spill.is_some_and(|spill| count <= spill.free().saturating_add(1));
    ensure(fits, Status::NoMoreEntries, "completions still hold this queue's segments")
}
