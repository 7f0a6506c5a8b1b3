//! Whether a device is still there.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::inotify;

use super::context::Context;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Present,
    Unplugged,
    /// The kernel has destroyed every object, so the device reaches no memory of ours.
    Disowned,
}

/// A descriptor that becomes readable when the device's node loses its name.
pub(super) fn watch_node(context: &Context) -> io::Result<OwnedFd> {
    let watcher = inotify::init(inotify::CreateFlags::CLOEXEC)?;
    let path = format!("/dev/infiniband/{}", context.node_name);
    inotify::add_watch(&watcher, path, inotify::WatchFlags::ATTRIB)?;
    Ok(watcher)
}
