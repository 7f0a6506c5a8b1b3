//! An Ethernet cable made of two unix datagram sockets, with one frame in each datagram.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::emulator::escape;

/// The MTU that both ends of a cable are set to.
#[derive(Clone, Copy)]
pub(crate) enum Mtu {
    Standard,
    Jumbo,
}

impl Mtu {
    /// The largest IP packet.
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Standard => 1500,
            Self::Jumbo => 4200,
        }
    }

    /// The largest RDMA MTU that fits.
    pub(crate) fn rdma_payload(self) -> usize {
        match self {
            Self::Standard => 1024,
            Self::Jumbo => 4096,
        }
    }
}

/// A frame sent while nothing is plugged into the other end is lost, so either machine may restart.
pub(crate) struct Cable(TempDir);

impl Cable {
    pub(crate) fn new() -> Result<Self> {
        // A socket's path has room for 107 bytes, which the checkout or `TMPDIR` could exceed.
        let sockets = TempDir::with_prefix_in("bareverbs-", "/tmp");
        Ok(Self(sockets.context("cannot make a directory for sockets in /tmp")?))
    }

    /// Lets a process of another user take the board's end, once the guest has taken its own.
    pub(crate) fn open_to_all(&self) -> Result<()> {
        fs::set_permissions(self.guest_end().local, Permissions::from_mode(0o666))?;
        Ok(fs::set_permissions(&self.0, Permissions::from_mode(0o1733))?)
    }

    pub(crate) fn guest_end(&self) -> Plug {
        self.plug("guest", "board")
    }

    pub(crate) fn board_end(&self) -> Plug {
        self.plug("board", "guest")
    }

    fn plug(&self, local: &str, remote: &str) -> Plug {
        Plug { local: self.0.path().join(local), remote: self.0.path().join(remote) }
    }
}

/// One end of a [`Cable`].
pub(crate) struct Plug {
    local: PathBuf,
    remote: PathBuf,
}

impl Plug {
    /// The value for the `--link` of a host process.
    pub(crate) fn link(&self) -> String {
        format!("qemu:{},{}", self.local.display(), self.remote.display())
    }

    /// The value for `-netdev`, which makes a back end named `cable`.
    pub(super) fn netdev(&self) -> String {
        let (local, remote) = (escape(&self.local), escape(&self.remote));
        format!(
            "dgram,id=cable,local.type=unix,local.path={local},\
             remote.type=unix,remote.path={remote}"
        )
    }
}
