//! Which QPs have a [`Gate`].

use core::marker::PhantomData;

use super::QpRecord;
use crate::provider::Gate;
use crate::{QpState, QpType};

impl QpRecord {
    /// Whatever passes it would pass [`check_send`](Self::check_send).
    #[inline]
    pub(crate) fn gate(&self) -> Option<Gate<'_>> {
        let is_open = self.state == QpState::Rts
            && self.config.qp_type().is_connected()
            && self.config.sizes().send_segments() > 0;
        let may_read = self.may_fetch && self.config.qp_type() == QpType::Rc;
        is_open.then_some(Gate { may_read, post: PhantomData })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handle::Handle;
    use crate::operation::Operation;
    use crate::request::{MAX_MESSAGE, Payload, SendFlags, SendRequest, Sge};
    use crate::storage::Table;
    use crate::{Arena, Capabilities, Cq, Lkey, Pd, QpConfig, QpSizes, RemoteAddr, Rkey};

    const AT: RemoteAddr = RemoteAddr::new(8, Rkey::new(9));
    const fn segment(len: u32) -> Sge {
        Sge::new(1, len, Lkey::new(2))
    }

    fn requests() -> impl Iterator<Item = SendRequest<'static>> {
        const PAYLOADS: [Payload<'_>; 6] = [
            Payload::Segments(&[segment(8)]),
            Payload::Segments(&[segment(MAX_MESSAGE)]),
            Payload::Segments(&[segment(MAX_MESSAGE + 1)]),
            Payload::Segments(&[]),
            Payload::Segments(&[segment(4); 2]),
            Payload::Inline(&[0]),
        ];
        let add = Operation::FetchAdd { at: AT, add: 1 };
        [Operation::Send, Operation::Write(AT), Operation::Read(AT), add]
            .into_iter()
            .flat_map(|operation| PAYLOADS.map(|payload| SendRequest::new(0, operation, payload)))
            .flat_map(|it| {
                [it.with_immediate(Some(0)), it.with_immediate(Some(0)).with_immediate(None)]
            })
            .flat_map(|it| {
                [0, 7, 8, 0xff].map(|bits| it.with_flags(SendFlags::from_bits_retain(bits)))
            })
    }

    /// How many requests pass the gate. Each must pass the full check too.
    fn passing(qp_type: QpType, state: QpState, segments: u32, may_fetch: bool) -> usize {
        let (arena, sizes) =
            (Arena::for_test(256), QpSizes::new(1, 1).with_send_segments(segments));
        let config = QpConfig::rc(Pd::NONE, Cq::NONE, sizes).with_qp_type(qp_type);
        let record = QpRecord::new(arena, config, true, Capabilities::all()).unwrap();
        let (record, ahs) =
            (QpRecord { state, may_fetch, ..record }, Table::new(arena, 1).unwrap());
        let check = |request: SendRequest<'_>| {
            record.gate()?.pass(&request, |&operation, segment| {
                assert_eq!(record.check_send(&request, &ahs), Ok(segment.byte_len()));
                assert_eq!((operation, request.immediate()), (request.operation(), None));
            })
        };
        requests().filter_map(check).count()
    }

    #[test]
    fn a_gate_passes_the_plain_requests_that_the_full_check_does_and_no_others() {
        use QpState::{Init, Reset, Rtr, Rts};
        // Each operation has two lengths and two sets of flags that are valid.
        assert_eq!(passing(QpType::Rc, Rts, 2, true), 12);
        assert_eq!(passing(QpType::Rc, Rts, 1, false), 8);
        assert_eq!(passing(QpType::Uc, Rts, 1, true), 8);
        assert_eq!(passing(QpType::Ud, Rts, 1, true), 0);
        assert_eq!(passing(QpType::Rc, Rts, 0, true), 0);
        assert_eq!([Reset, Init, Rtr].map(|state| passing(QpType::Rc, state, 1, true)), [0; 3]);
    }
}
