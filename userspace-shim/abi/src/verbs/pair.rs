//! A QP as the program has it, and taking it through its states.

use std::cell::{Cell, RefCell};
use std::fmt::Debug;

use bareverbs::{Error, Gid, Qp, QpAttr, QpMask, QpState, QpType, Qpn};
use bareverbs_shim::AnyDevice;

use super::batch::Batch;
use super::domain::Use;
use crate::failure::{Failure, Result};
use crate::ffi::*;
use crate::field::field;
use crate::object::Object;
use crate::reasons::mask_bit;
use crate::turn::Turn;

/// The peer that `rdma_init_qp_attr` names before a request is accepted. No RC QP has this number.
pub(crate) const PEER_TO_COME: Qpn = Qpn::MULTICAST;

/// An `ibv_qp_ex` starts with an `ibv_qp`, so every QP is one.
pub(crate) type QpObject = Object<ibv_qp_ex, Pair>;

/// The cells are used only under the state's lock.
pub(crate) struct Pair {
    pub(crate) handle: Qp,
    pub(crate) qp_type: QpType,
    pub(super) groups: RefCell<Vec<(Gid, u16)>>,
    /// The connection manager takes it to `Rts`, while the program goes through the same steps.
    pub(crate) is_led: Cell<bool>,
    pub(super) batch: Option<Turn<Batch>>,
    pub(super) _domain: Use,
}

impl QpObject {
    pub(crate) fn show_state(&self, state: QpState) {
        field!(self, qp_base.state).set(state.code().into());
    }

    /// The state that the program last saw or asked for.
    pub(crate) fn shows(&self, state: QpState) -> bool {
        field!(self, qp_base.state).get() == state.code().into()
    }

    /// Applies as much of a step as can change under the connection manager.
    fn follow(&self, device: &mut AnyDevice, step: &QpAttr) -> Result<()> {
        let free = match device.query_qp(self.handle)?.state() {
            QpState::Init => QpMask::ACCESS,
            QpState::Rts => QpMask::ACCESS | QpMask::RNR_DELAY,
            _ => return Ok(()),
        };
        Ok(device.modify_qp(self.handle, &step.with_mask(step.mask() & free))?)
    }

    /// The adapter's reason for refusing `change`, with the states that it is about.
    #[cold]
    fn explain(&self, device: &AnyDevice, change: &QpAttr, error: Error) -> Failure {
        let Ok(from) = device.query_qp(self.handle).map(|attr| attr.state()) else {
            return error.into();
        };
        let to = if change.mask().contains(QpMask::STATE) { change.state() } else { from };
        let failure = mask_bit(error).map_or(error.into(), |(bit, name)| {
            let fault = if change.mask().contains(bit) { "must not have" } else { "lacks" };
            Failure::invalid(format!("attr_mask {fault} IBV_QP_{name}"))
        });
        let [qp_type, from, to] =
            [&self.qp_type as &dyn Debug, &from, &to].map(|it| format!("{it:?}").to_uppercase());
        failure.within(format_args!("{qp_type} from {from} to {to}"))
    }

    pub(crate) fn modify(&self, device: &mut AnyDevice, change: &QpAttr) -> Result<()> {
        let has = |field| change.mask().contains(field);
        let to = has(QpMask::STATE).then(|| change.state());
        let awaits_accept =
            has(QpMask::DESTINATION_QPN) && change.destination_qpn() == PEER_TO_COME;
        let is_step = matches!(to, Some(QpState::Init | QpState::Rtr | QpState::Rts));
        if is_step && (self.is_led.get() || awaits_accept && self.qp_type == QpType::Rc) {
            self.follow(device, change)?;
            self.is_led.set(to != Some(QpState::Rts));
        } else {
            device
                .modify_qp(self.handle, change)
                .map_err(|error| self.explain(device, change, error))?;
            self.is_led.set(self.is_led.get() && to.is_none());
        }
        to.inspect(|state| self.show_state(*state));
        Ok(())
    }
}
