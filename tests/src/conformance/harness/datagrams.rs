//! Ends whose own QPs are datagram ones.

use bareverbs::{Capabilities, Destination, Grh, Inline, Qkey, QpType, Request};

use super::{End, Outcome, SIZES, both_need};

pub(crate) const QKEY: Qkey = Qkey::new(0x1122_3344);
pub(crate) const PREFIX: usize = Grh::PREFIX_LEN;

/// Gives both ends UD QPs that are ready, or skips the case. Gives the way from `a` to `b`.
pub(crate) fn datagram_ends(a: &mut End, b: &mut End) -> Outcome<Destination> {
    both_need(a, b, Capabilities::UD)?;
    for end in [&mut *a, &mut *b] {
        end.replace_qp(end.config(SIZES).with_qp_type(QpType::Ud));
        end.device.start_qp(end.qp, end.port, QKEY)?;
    }
    Ok(a.destination(b))
}

impl End {
    /// The peer's own QP, through a new address handle.
    #[track_caller]
    pub(crate) fn destination(&mut self, peer: &Self) -> Destination {
        let ah = self.device.create_ah(self.pd, &self.path_to(peer)).unwrap();
        Destination::new(ah, peer.device.qpn(peer.qp).unwrap(), QKEY)
    }

    /// Sends a short datagram, and waits until it has left.
    #[track_caller]
    pub(crate) fn tell(&mut self, peer: &mut Self, to: Destination, bytes: &[u8]) {
        self.perform(peer, Request::send_to(Inline(bytes), to));
    }

    /// Waits for a datagram, and gives its payload.
    #[track_caller]
    pub(crate) fn datagram(&mut self, peer: &mut Self) -> Vec<u8> {
        self.message(peer).split_off(PREFIX)
    }
}
