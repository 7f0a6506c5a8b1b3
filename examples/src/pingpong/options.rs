//! What the tools take on their command lines.

use core::str::FromStr;

use bareverbs::{Error, Gid, Result, Status};

/// Which of the tools the other side is. It parses from `rc`, `uc`, `ud` or `srq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Tool {
    /// `ibv_rc_pingpong`: one reliable connected QP.
    Rc,
    /// `ibv_uc_pingpong`: one unreliable connected QP.
    Uc,
    /// `ibv_ud_pingpong`: one unreliable datagram QP.
    Ud,
    /// `ibv_srq_pingpong`: 16 reliable connected QPs with a shared receive queue.
    Srq,
}

impl FromStr for Tool {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "rc" => Ok(Self::Rc),
            "uc" => Ok(Self::Uc),
            "ud" => Ok(Self::Ud),
            "srq" => Ok(Self::Srq),
            _ => Err(Error::new(Status::InvalidParameter, "a tool is rc, uc, ud or srq")),
        }
    }
}

/// Which side this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Role {
    /// It opened the TCP connection, and sends first.
    Client,
    /// It accepted the TCP connection, and answers.
    Server,
}

/// What a [`Player`](super::Player) is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Options {
    pub(super) tool: Tool,
    pub(super) role: Role,
    pub(super) gid: Gid,
    pub(super) size: usize,
    pub(super) iterations: u32,
}

impl Options {
    /// Plays from the port that has `gid`, with the tools' defaults: 1000 iterations of 4096 bytes,
    /// or of 1024 for UD.
    pub const fn new(tool: Tool, role: Role, gid: Gid) -> Self {
        let size = if matches!(tool, Tool::Ud) { 1024 } else { 4096 };
        Self { tool, role, gid, size, iterations: 1000 }
    }

    /// Sets the bytes in a message, as `-s` does: at least 1, and for UD at most the port's MTU.
    #[must_use]
    pub const fn with_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Sets how many messages each side sends, over all of its QPs, as `-n` does.
    #[must_use]
    pub const fn with_iterations(self, iterations: u32) -> Self {
        Self { iterations, ..self }
    }
}
