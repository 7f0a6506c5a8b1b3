//! What is chosen about a session before it opens.

use std::net::{IpAddr, Ipv6Addr};

use bareverbs::{AckTimeout, Mtu, Qkey, QpType, RnrDelay};

use crate::weather::Weather;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// RC, by the connection manager. Its first end connects, and its second accepts.
    Managed,
    /// RC, by hand, with an alternate path.
    Reliable,
    Unreliable,
    Datagrams,
    /// UD, to a group that both ends and other sessions have joined.
    Group,
    /// Raw Ethernet.
    Frames,
}

impl Kind {
    pub(super) const fn qp_type(self) -> QpType {
        match self {
            Self::Managed | Self::Reliable => QpType::Rc,
            Self::Unreliable => QpType::Uc,
            Self::Datagrams | Self::Group => QpType::Ud,
            Self::Frames => QpType::RawEthernet,
        }
    }

    pub(super) const fn is_reliable(self) -> bool {
        matches!(self, Self::Managed | Self::Reliable)
    }

    pub(super) const fn is_connected(self) -> bool {
        self.is_reliable() || matches!(self, Self::Unreliable)
    }
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) kind: Kind,
    pub(super) nodes: [usize; 2],
    /// Which of the nodes' addresses it uses.
    pub(super) family: usize,
    pub(super) mtu: Mtu,
    /// The most bytes in a request.
    pub(super) room: usize,
    pub(super) ack_timeout: AckTimeout,
    pub(super) rnr_retry: u8,
    pub(super) rnr_delay: RnrDelay,
    pub(super) qkey: Qkey,
    pub(super) group: IpAddr,
    /// Tells its frames and its private data from all others.
    pub(super) tag: u64,
}

/// The RNR retry count that never runs out.
pub(super) const FOR_EVER: u8 = 7;

impl Plan {
    pub(super) fn draw(World { nodes: all, dice, weather, .. }: &mut World, id: u32) -> Self {
        let nodes = [(); 2].map(|()| dice.usize(..all.len()));
        let may_take_frames = nodes[0] != nodes[1] && nodes.iter().all(|&it| !all[it].takes_frames);
        let kind = match dice.u32(..20) {
            0..8 => Kind::Managed,
            8..14 => Kind::Reliable,
            14..16 => Kind::Unreliable,
            16 => Kind::Group,
            17 if may_take_frames => Kind::Frames,
            _ => Kind::Datagrams,
        };
        let mtu = dice.of(&[Mtu::B256, Mtu::B256, Mtu::B512, Mtu::B1024, Mtu::B2048, Mtu::B4096]);
        let carried = all[nodes[0]].mtu.min(all[nodes[1]].mtu);
        let room = dice.of(&[128, 128, 128, 600, 600, 600, 600, 2100, 2100, 9000]);
        let (family, group) = (dice.of(&[0, 0, 1]), dice.u8(1..=2));
        let gives_up = *weather != Weather::Calm && dice.one_in(20);
        Self {
            kind,
            nodes,
            family,
            // The connection manager finds out for itself what the ports carry.
            mtu: if kind == Kind::Managed { mtu } else { mtu.min(carried) },
            room: if dice.one_in(100) { 40_000 } else { room },
            ack_timeout: AckTimeout::new(dice.u8(14..=15)),
            rnr_retry: if gives_up { dice.u8(..FOR_EVER) } else { FOR_EVER },
            rnr_delay: RnrDelay::new(dice.u8(16..=22)),
            qkey: Qkey::new(0x1000 + id),
            group: match family {
                0 => [239, 0, 0, group].into(),
                _ => Ipv6Addr::new(0xff0e, 0, 0, 0, 0, 0, 0, group.into()).into(),
            },
            tag: dice.u64(..) << 32 | u64::from(id),
        }
    }
}
