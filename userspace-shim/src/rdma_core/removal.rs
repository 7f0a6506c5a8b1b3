//! A device that is unplugged while it is open.
//!
//! Linux first deletes the device's node. With most drivers it then *disowns* the process: it fails
//! every command, destroys the process's objects, and raises a last fatal event. With the others,
//! Soft-RoCE among them, it says nothing and waits for the process to close the device.

use std::time::{Duration, Instant};

use bareverbs::Result;
use bareverbs::provider::Notice;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::presence::Presence;
use super::state::RdmaCore;

/// How long Linux may take to destroy a process's objects.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

impl RdmaCore {
    pub(super) fn check_device_node(&mut self) {
        let Some(watcher) = &self.node_watcher else { return };
        while rustix::io::read(watcher, &mut [0; 256]).is_ok_and(|len| len > 0) {}
        if rustix::fs::fstat(self.context.command_fd()).is_ok_and(|node| node.st_nlink == 0) {
            self.on_unplugged();
        }
    }

    pub(super) fn on_unplugged(&mut self) {
        if self.presence == Presence::Present {
            self.presence = Presence::Unplugged;
            self.events.defer(Notice::Removed);
        }
    }

    pub(super) fn on_disowned(&mut self) {
        self.on_unplugged();
        self.presence = Presence::Disowned;
        // These may stay readable for ever.
        self.events.unwatch(self.context.async_fd());
        self.events.unwatch(&self.channel);
    }

    /// The outcome of stopping or destroying something, which is a success if the kernel has done
    /// it for us. Commands fail from before it starts, so this waits for its last event.
    pub(super) fn unless_disowned(&mut self, outcome: Result<()>) -> Result<()> {
        if outcome.is_ok() || self.presence == Presence::Disowned {
            return Ok(());
        }
        let start = Instant::now();
        while self.context.is_disowned() && start.elapsed() < PATIENCE {
            self.read_async_events();
            if self.presence == Presence::Disowned {
                return Ok(());
            }
            let events = self.context.async_fd();
            let _ = rustix::event::poll(&mut [PollFd::new(&events, PollFlags::IN)], Some(&PAUSE));
        }
        outcome
    }
}
