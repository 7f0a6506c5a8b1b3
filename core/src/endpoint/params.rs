//! What a program chooses about a connection.

use core::net::SocketAddr;

use crate::error::ensure;
use crate::{AckTimeout, Mtu, Result, RnrDelay, Status};

macro_rules! params {
    ($($(#[$doc:meta])* $name:ident, $with:ident: $ty:ty = $default:expr;)*) => {
        /// The terms of a connection, for [`connect`](crate::Device::connect) and
        /// [`accept`](crate::Device::accept). Those marked *connect only* are the connecting side's
        /// to choose, and hold for both.
        #[derive(Clone, Copy, Debug)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        pub struct ConnectParams<'a> {
            $($name: $ty,)*
        }

        impl<'a> ConnectParams<'a> {
            /// No private data, every retry there is, and as many reads as the QP can do.
            pub const fn new() -> Self {
                Self { $($name: $default,)* }
            }

            $(
                $(#[$doc])*
                pub const fn $name(&self) -> $ty {
                    self.$name
                }

                #[doc = concat!("Sets [`", stringify!($name), "`](Self::", stringify!($name), ").")]
                #[must_use]
                pub const fn $with(mut self, value: $ty) -> Self {
                    self.$name = value;
                    self
                }
            )*
        }
    };
}

params! {
    /// Bytes for the peer: up to 56 on connect and 196 on accept, or 180 on a lookup and 136 in its
    /// answer. Their length is not sent.
    private_data, with_private_data: &'a [u8] = &[];
    /// The most reads and atomics to have outstanding. It is lowered to what the QP was created for
    /// and what the peer will answer.
    initiator_depth, with_initiator_depth: u8 = u8::MAX;
    /// The most reads and atomics that the peer may have outstanding. It is lowered likewise.
    responder_resources, with_responder_resources: u8 = u8::MAX;
    /// How often *the peer* sends again when no receive is posted here: 0 to 6, or 7 for ever.
    rnr_retry, with_rnr_retry: u8 = 7;
    /// How long the peer waits before it does.
    rnr_delay, with_rnr_delay: RnrDelay = RnrDelay::DEFAULT;
    /// How often to send again after a timeout or a lost packet: 0 to 7. *Connect only.*
    retry_count, with_retry_count: u8 = 7;
    /// How long to wait for an acknowledgement. *Connect only.*
    ack_timeout, with_ack_timeout: AckTimeout = AckTimeout::DEFAULT;
    /// The largest MTU to ask for. The port's limits it, and so does the peer's. *Connect only.*
    max_mtu, with_max_mtu: Mtu = Mtu::B4096;
    /// The traffic class: on RoCEv2, the DSCP and ECN bits. *Connect only.*
    traffic_class, with_traffic_class: u8 = 0;
    /// The service level, 0 to 15: on a VLAN, the frames' priority. For 0, Linux works its own out
    /// from the traffic class. *Connect only.*
    service_level, with_service_level: u8 = 0;
    /// How long to wait for the answer to a connection message; about a second unless set.
    /// *Connect only.*
    cm_timeout, with_cm_timeout: AckTimeout = AckTimeout::new(18);
    /// How often to send a connection message again: 0 to 15. *Connect only.*
    cm_retries, with_cm_retries: u8 = 15;
    /// Whether to ask again after 100 ms when the port has no listener, for as long as `cm_retries`
    /// allows. rdma-core does not. *Connect only.*
    waits_for_listener, with_waits_for_listener: bool = false;
    /// The address to connect from. Port 0 picks a free one, and `None` picks the address too.
    /// *Connect only.*
    local, with_local: Option<SocketAddr> = None;
}

impl Default for ConnectParams<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl ConnectParams<'_> {
    /// How long a request may go unanswered, in units of 4.096 µs.
    pub(crate) fn patience(&self) -> u64 {
        u64::from(self.cm_retries).saturating_add(1) << self.cm_timeout.get().min(31)
    }

    pub(crate) fn check(&self, max_private_data: usize) -> Result<()> {
        ensure(
            self.private_data.len() <= max_private_data,
            Status::BufferOverflow,
            "private_data",
        )?;
        [
            (self.rnr_retry < 8, "rnr_retry"),
            (self.rnr_delay.get() < 32, "rnr_delay"),
            (self.retry_count < 8, "retry_count"),
            (self.service_level < 16, "service_level"),
            (self.ack_timeout.get() < 32, "ack_timeout"),
            ((1..32).contains(&self.cm_timeout.get()), "cm_timeout"),
            (self.cm_retries < 16, "cm_retries"),
        ]
        .into_iter()
        .try_for_each(|(valid, name)| ensure(valid, Status::InvalidParameter, name))
    }
}
