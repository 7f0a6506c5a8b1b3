//! A node's memory as its peer may and may not use it.

use bareverbs::{Access, Exposed, Mw, RemoteAddr, Rkey, WindowType};

use crate::guarded::{Guarded, SECRET, is_all};
use crate::pool::ROOM;
use crate::support::{Side, contents};

/// What the only memory holds that a peer may read.
pub(super) const READABLE: u8 = 0x52;

const CHANGES: Access = Access::REMOTE_WRITE.union(Access::REMOTE_ATOMIC);

pub(super) struct Zones {
    writable: Exposed,
    readable: Exposed,
    /// It is open for everything, but to another PD.
    foreign: Exposed,
    /// It has been open for everything under `old_key`.
    revoked: Exposed,
    old_key: RemoteAddr,
    /// Its middle third is the window's, for changes.
    framed: Exposed,
    window: Mw,
    /// Where the window's latest bind has put it.
    opening: RemoteAddr,
}

/// What a peer could change, and the key that it would need for that now.
pub(super) type Snapshot = [(Vec<u8>, Option<Rkey>); 2];

impl Zones {
    /// # Safety
    ///
    /// `memory` outlives the zones and the node.
    pub(super) unsafe fn new(
        side: &mut Side,
        window_type: WindowType,
        memory: &mut Guarded,
    ) -> Self {
        let (pd, other_pd) = (side.pd, side.create_pd().unwrap());
        let mut zone = |pd, len, access| {
            // SAFETY: the caller's duty is the same.
            let buffer = side.register(pd, unsafe { memory.lend(len) }).unwrap();
            side.expose(buffer, access).unwrap()
        };
        let (writable, readable) = (zone(pd, ROOM, CHANGES), zone(pd, ROOM, Access::REMOTE_READ));
        let (foreign, open) =
            (zone(other_pd, ROOM, Access::REMOTE), zone(pd, ROOM, Access::REMOTE));
        let (framed, old_key) = (zone(pd, 3 * ROOM, Access::BIND_WINDOW), open.remote());
        readable.write(0, &[READABLE; ROOM]).unwrap();
        let revoked = side.revoke(open).unwrap();
        let revoked = side.expose(revoked, Access::BIND_WINDOW).unwrap();
        let (window, opening) = (side.create_window(pd, window_type).unwrap(), framed.remote());
        Self { writable, readable, foreign, revoked, old_key, framed, window, opening }
    }

    /// The starts of the zones, each with its own key. Those that a peer may use come first.
    pub(super) fn places(&self) -> [RemoteAddr; 6] {
        let [writable, readable, foreign, framed] =
            [&self.writable, &self.readable, &self.foreign, &self.framed].map(Exposed::remote);
        [writable, self.opening, readable, foreign, self.old_key, framed]
    }

    pub(super) fn bind(&mut self, side: &mut Side) {
        let mut middle = self.framed.clone();
        middle.set_range(ROOM..2 * ROOM).unwrap();
        let posted = side.node.bind_window(side.qp, self.window, middle, CHANGES, 0);
        self.opening = posted.unwrap_or(self.opening);
    }

    pub(super) fn snapshot(&self, side: &Side) -> Snapshot {
        let window = side.query_window(self.window).unwrap();
        [
            (contents(&self.writable), Some(self.writable.remote().rkey())),
            (contents(&self.framed), window.is_bound().then(|| window.rkey())),
        ]
    }

    #[track_caller]
    pub(super) fn assert_intact(&self) {
        let framed = contents(&self.framed);
        assert!(
            is_all(&framed[..ROOM], SECRET) && is_all(&framed[2 * ROOM..], SECRET),
            "beside the window"
        );
        assert!(is_all(&contents(&self.foreign), SECRET), "in another PD");
        assert!(is_all(&contents(&self.revoked), SECRET), "under a revoked key");
        assert!(is_all(&contents(&self.readable), READABLE), "without the right to write");
    }
}
