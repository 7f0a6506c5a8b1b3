//! How many of each thing a device is built for.

macro_rules! capacity {
    ($($(#[$doc:meta])* $name:ident, $with:ident = $default:literal, $host:literal;)*) => {
        /// How many of each thing a device is built for. These are its limits, and they decide how
        /// large its [`Arena`](crate::Arena) must be.
        ///
        /// ```
        /// use bareverbs::Capacity;
        ///
        /// const CAPACITY: Capacity = Capacity::new().with_qps(8).with_queue_depth(32);
        /// assert_eq!(CAPACITY.qps(), 8);
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        pub struct Capacity {
            $($name: u32,)*
        }

        impl Capacity {
            /// Room for one small connection.
            pub const fn new() -> Self {
                Self { $($name: $default,)* }
            }

            /// Room for most programs on a host, where the arena is the heap and only what is
            /// created takes much memory.
            pub const fn host() -> Self {
                Self { $($name: $host,)* }
            }

            $(
                $(#[$doc])*
                ///
                #[doc = concat!("It is ", $default, " in [`new`](Self::new) and ", $host, " in [`host`](Self::host).")]
                pub const fn $name(&self) -> u32 {
                    self.$name
                }

                #[doc = concat!("Sets [`", stringify!($name), "`](Self::", stringify!($name), ").")]
                #[must_use]
                pub const fn $with(mut self, value: u32) -> Self {
                    self.$name = value;
                    self
                }
            )*
        }
    };
}

capacity! {
    /// Protection domains.
    pds, with_pds = 1, 64;
    /// Memory regions.
    regions, with_regions = 4, 1024;
    /// Completion queues.
    cqs, with_cqs = 1, 256;
    /// Entries in one completion queue.
    cq_depth, with_cq_depth = 16, 65536;
    /// Queue pairs.
    qps, with_qps = 1, 256;
    /// Shared receive queues.
    srqs, with_srqs = 0, 64;
    /// Address handles.
    address_handles, with_address_handles = 0, 1024;
    /// Memory windows.
    windows, with_windows = 0, 1024;
    /// Attachments of QPs to multicast groups.
    attachments, with_attachments = 0, 64;
    /// Requests in one send queue or one receive queue, shared or not.
    queue_depth, with_queue_depth = 8, 16384;
    /// Segments in one request; at most 32.
    segments, with_segments = 1, 32;
    /// Bytes in one inline request.
    inline_bytes, with_inline_bytes = 0, 1024;
    /// Reads and atomics in flight on one QP, in each direction; at most 255.
    reads, with_reads = 2, 128;
    /// Listeners.
    listeners, with_listeners = 1, 64;
    /// Endpoints, including requests that wait in a listener's backlog; at most 2²⁰.
    endpoints, with_endpoints = 2, 256;
    /// Agents for management datagrams.
    agents, with_agents = 0, 32;
    /// Management datagrams that one agent can hold, in each direction.
    mads, with_mads = 4, 65536;
    /// Events of CQs, QPs and SRQs that wait for one client to read them.
    events, with_events = 8, 256;
    /// [`Client`](crate::Client)s, besides whoever made the device.
    clients, with_clients = 0, 16;
    /// [`Lane`](crate::Lane)s that are detached at one time.
    lanes, with_lanes = 0, 256;
    /// Bytes of arena set aside for [`Device::allocate`](crate::Device::allocate). This is no limit.
    buffer_bytes, with_buffer_bytes = 0, 0;
}

impl Default for Capacity {
    fn default() -> Self {
        Self::new()
    }
}
