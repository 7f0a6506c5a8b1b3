//! Whether a program has any use for IPv6 or for multicast groups, so that the linker can leave
//! them out. This works as [`Part`](bareverbs::provider::Part) does.

use core::fmt;
use core::hash::{Hash, Hasher};
use core::sync::atomic::{AtomicBool, Ordering};

static IS_USED: AtomicBool = AtomicBool::new(false);

/// Whether any interface may have an IPv6 address or be in a group.
#[inline(always)]
pub(crate) fn is_used() -> bool {
    !cfg!(any(target_os = "none", debug_assertions)) || IS_USED.load(Ordering::Relaxed)
}

pub(crate) fn note_use() {
    IS_USED.store(true, Ordering::Relaxed);
}

/// What an address brings along to its interface. One that is IPv4 by its type does not name
/// [`note_use`], so that is not linked. It has no bearing on comparisons.
#[derive(Clone, Copy)]
pub(crate) struct Needs(fn());

impl Needs {
    pub(crate) const NOTHING: Self = Self(|| {});
    pub(crate) const MAYBE_IPV6: Self = Self(note_use);

    pub(crate) fn note(self) {
        self.0();
    }
}

impl PartialEq for Needs {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Needs {}

impl Hash for Needs {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Needs {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("..")
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Needs {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "..");
    }
}
