//! The parts of the library that a program may never use, so that the linker can leave them out.

use core::sync::atomic::{AtomicBool, Ordering};

/// A host has no need to be small, and even a flag that is not read hampers the optimiser. Its debug
/// builds keep the flags, so that tests run what firmware does.
const IS_TRACKED: bool = cfg!(any(target_os = "none", debug_assertions));

macro_rules! parts {
    ($($(#[$doc:meta])* $name:ident, $flag:ident;)*) => {
        /// Something that only exists once a program has called a verb for it.
        ///
        /// A poll has a branch for each of these, which keeps its code in the image even though the
        /// program can never take it. So each part has a flag that only its verbs set, before they
        /// call the provider. In a program that has no such call nothing writes the flag, and
        /// link-time optimisation drops whatever [`is_used`](Self::is_used) guards.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum Part {
            $($(#[$doc])* $name,)*
        }

        // In an array, a write to one might be to any, as far as the optimiser knows.
        $(static $flag: AtomicBool = AtomicBool::new(false);)*

        impl Part {
            #[inline(always)]
            const fn flag(self) -> &'static AtomicBool {
                match self { $(Self::$name => &$flag,)* }
            }
        }
    };
}

parts! {
    /// Agents for management datagrams.
    Agents, AGENTS;
    /// Congestion control in software.
    Congestion, CONGESTION;
    /// Alternate paths, and migration states.
    Migration, MIGRATION;
    /// Lanes.
    Lanes, LANES;
    /// Lookups, and listeners for them.
    Lookups, LOOKUPS;
    /// Attachments to multicast groups.
    Multicast, MULTICAST;
    /// QPs of any type but RC.
    OtherQps, OTHER_QPS;
    /// Changes of a QP's sizes.
    Resizing, RESIZING;
    /// Shared receive queues.
    Srqs, SRQS;
    /// Tasks that wait for a listener or an endpoint.
    Waiters, WAITERS;
    /// Memory windows.
    Windows, WINDOWS;
}

impl Part {
    /// Whether any device may have this. It is shared by all devices and never goes back to `false`,
    /// so it can only spare code that would find nothing to do. Ask it last in a condition, to keep it
    /// off the fast path.
    #[inline(always)]
    pub fn is_used(self) -> bool {
        // Whatever hands a device to another core orders this after `note_use` too.
        !IS_TRACKED || self.flag().load(Ordering::Relaxed)
    }

    /// Sets the flag. The verbs do that, so this is only for code that goes round them.
    #[inline(always)]
    pub fn note_use(self) {
        if IS_TRACKED {
            self.flag().store(true, Ordering::Relaxed);
        }
    }
}
