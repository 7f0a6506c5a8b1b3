//! What one side must know of the other's QP, and its form on the TCP connection.

use core::fmt::Write;

use bareverbs::{Gid, Lid, Psn, Qpn};
use heapless::String;

/// `LID:QPN:PSN:GID` in 4, 6, 6 and 32 hexadecimal digits, and a NUL.
pub(super) type Line = [u8; LINE_LEN];
pub(super) const LINE_LEN: usize = 52;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    /// 0 on RoCE.
    pub(super) lid: Lid,
    pub(super) qpn: Qpn,
    /// The number of the first packet that the QP will send.
    pub(super) psn: Psn,
    pub(super) gid: Gid,
}

impl Address {
    /// What stands for a QP that a side does not have.
    pub(super) const NONE: Self =
        Self { lid: Lid::new(0), qpn: Qpn::new(0), psn: Psn::new(0), gid: Gid::new([0; 16]) };

    pub(super) fn to_line(self) -> Line {
        let (lid, qpn, psn) = (self.lid.get(), self.qpn.get(), self.psn.get());
        let gid = u128::from_be_bytes(self.gid.octets());
        let (mut text, mut line) = (String::<LINE_LEN>::new(), [0; LINE_LEN]);
        // It fits, since QPNs and PSNs have 24 bits.
        let _ = write!(text, "{lid:04x}:{qpn:06x}:{psn:06x}:{gid:032x}");
        line[..text.len()].copy_from_slice(text.as_bytes());
        line
    }

    pub(super) fn from_line(line: &Line) -> Option<Self> {
        let mut fields = str::from_utf8(line).ok()?.strip_suffix('\0')?.split(':');
        let mut next = |digits| fields.next().filter(|field| field.len() == digits);
        Some(Self {
            lid: Lid::new(u16::from_str_radix(next(4)?, 16).ok()?),
            qpn: Qpn::new(u32::from_str_radix(next(6)?, 16).ok()?),
            psn: Psn::new(u32::from_str_radix(next(6)?, 16).ok()?),
            gid: Gid::new(u128::from_str_radix(next(32)?, 16).ok()?.to_be_bytes()),
        })
    }
}
