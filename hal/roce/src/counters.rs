//! What the adapter counts.

macro_rules! drops {
    ($($(#[$doc:meta])* $field:ident, $variant:ident;)*) => {
        /// Received frames that had no effect, by reason.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub struct Drops {
            $($(#[$doc])* pub $field: u64,)*
        }

        /// Why a frame is dropped.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Dropped {
            $($variant,)*
        }

        impl Drops {
            /// The drops for all reasons.
            pub const fn total(&self) -> u64 {
                0u64$(.wrapping_add(self.$field))*
            }

            #[cold]
            pub(crate) const fn count(&mut self, reason: Dropped) {
                count(match reason {
                    $(Dropped::$variant => &mut self.$field,)*
                });
            }
        }
    };
}

drops! {
    /// Cut short, an IP fragment, or with IP options, a wrong checksum or an impossible field.
    malformed, Malformed;
    /// Received while the port was shut down.
    shut_down, ShutDown;
    /// For another MAC or IP address.
    other_address, OtherAddress;
    /// Not RoCEv2, a ping, or about neighbours or groups; and no raw Ethernet QP took it.
    other_protocol, OtherProtocol;
    /// A ping or a neighbour's question whose answer was too long, or could not wait for the link.
    unanswered, Unanswered;
    /// With a wrong invariant CRC.
    bad_icrc, BadIcrc;
    /// With an opcode that is unknown, or not of its QP's transport.
    bad_opcode, BadOpcode;
    /// Of another partition.
    bad_pkey, BadPkey;
    /// A datagram with the wrong Q_Key.
    bad_qkey, BadQkey;
    /// For a QP that does not exist, or a group that no QP is attached to.
    unknown_qp, UnknownQp;
    /// For a QP whose state takes no such packet.
    wrong_state, WrongState;
    /// From another address than the QP's peer, or by another port than the QP's.
    wrong_peer, WrongPeer;
    /// A request or response that came before an earlier one, or the rest of a broken UC message.
    out_of_sequence, OutOfSequence;
    /// A response to nothing outstanding, or a repeated request that can no longer be answered.
    stale, Stale;
    /// A request that found no receive posted. An RC peer is told to try again.
    not_ready, NotReady;
    /// An unreliable message that was longer than its receive.
    too_long, TooLong;
    /// A request or response that broke the protocol or an access rule. That fails an RC QP.
    violation, Violation;
}

/// An adapter's counts since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counters {
    /// Frames of any kind that a link or the loopback delivered.
    pub received: u64,
    /// RoCE packets and raw frames that went to a link or the loopback.
    pub sent: u64,
    /// Unreliable packets that had no way to go: no carrier, no route, or a neighbour that did not
    /// answer. Their requests succeed, as if they had been lost on the way.
    pub unsent: u64,
    /// Request packets among those that had been sent before.
    pub retransmitted: u64,
    /// Waits for an acknowledgement that ran out.
    pub timeouts: u64,
    /// Times that a QP which had lost packets before sent again without waiting that long.
    pub early_retries: u64,
    /// Requests that came again, and were answered without being executed again.
    pub duplicates: u64,
    /// Sequence NAKs that were sent.
    pub sequence_naks_sent: u64,
    /// Sequence NAKs that were received.
    pub sequence_naks_received: u64,
    /// RNR NAKs that were sent.
    pub rnr_naks_sent: u64,
    /// RNR NAKs that were received.
    pub rnr_naks_received: u64,
    /// Packets from a QP's peer, other than acknowledgements, that a switch marked for congestion.
    pub marked: u64,
    /// Congestion notifications that were sent.
    pub cnps_sent: u64,
    /// Congestion notifications that a QP took from its peer.
    pub cnps_received: u64,
    /// Received frames that had no effect.
    pub dropped: Drops,
}

#[inline]
pub(crate) const fn count(counter: &mut u64) {
    *counter = counter.wrapping_add(1);
}
