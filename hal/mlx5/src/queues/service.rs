//! The card's codes for the types of QP.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    Rc = 0,
    Uc = 1,
    Ud = 2,
    /// QP 1.
    General = 8,
}

impl Service {
    #[inline]
    pub(crate) const fn is_datagram(self) -> bool {
        matches!(self, Self::Ud | Self::General)
    }
}
