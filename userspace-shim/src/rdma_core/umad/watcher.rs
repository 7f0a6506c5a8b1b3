//! A thread that stands in for a descriptor that epoll cannot watch.

use std::ffi::c_int;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender, TryRecvError};
use std::thread::{self, JoinHandle};

use rustix::event::{EventfdFlags, epoll, eventfd};

/// How long the thread takes at most to see that it should end. Nothing else can end its wait.
const SLICE_MILLIS: c_int = 20;

pub(super) struct Watcher {
    bell: Arc<OwnedFd>,
    /// The thread's cue to look again once it has rung. It ends when this is dropped.
    resume: Option<SyncSender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    /// Makes the epoll set readable when `wait`, which takes milliseconds, finds something.
    pub(super) fn spawn(
        set: BorrowedFd<'_>,
        wait: impl Fn(c_int) -> bool + Send + 'static,
    ) -> io::Result<Self> {
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        epoll::add(set, &bell, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        let ((resume, cues), rope) = (mpsc::sync_channel(1), Arc::clone(&bell));
        let watch = move || {
            while cues.try_recv() != Err(TryRecvError::Disconnected) {
                if wait(SLICE_MILLIS) {
                    // This fails only if the bell is ringing anyway.
                    let _ = rustix::io::write(&rope, &1u64.to_ne_bytes());
                    let _ = cues.recv();
                }
            }
        };
        let thread = thread::Builder::new().name("bareverbs-umad".into()).spawn(watch)?;
        Ok(Self { bell, resume: Some(resume), thread: Some(thread) })
    }

    /// Silences the bell. It rings again if something is there afterwards.
    pub(super) fn acknowledge(&self) {
        if rustix::io::read(&self.bell, &mut [0; 8]).is_ok() {
            // If this fails, the thread has a cue already.
            let _ = self.resume.as_ref().map(|resume| resume.try_send(()));
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.resume = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
