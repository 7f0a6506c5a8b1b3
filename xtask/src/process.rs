//! Child processes that cannot outlive xtask, and waits that cannot last for ever.

use std::io::Read;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A child that is killed when this is dropped, or when xtask dies.
pub(crate) struct Process(Child);

impl Process {
    /// Linux ties the child's life to the calling thread, so call this from one that outlives it.
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        #[cfg(target_os = "linux")]
        die_with_parent(command);
        let child = command.spawn();
        Ok(Self(child.with_context(|| format!("cannot run {}", command.get_program().display()))?))
    }

    /// Like [`spawn`](Self::spawn), with pipes for the child's input and output.
    pub(crate) fn spawn_piped(
        command: &mut Command,
    ) -> Result<(Self, ChildStdin, impl Read + Send + use<>)> {
        let mut process = Self::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let pipes = process.0.stdin.take().zip(process.0.stdout.take());
        let (input, output) = pipes.expect("both were asked for");
        Ok((process, input, output))
    }

    /// The exit status, or `None` if the child still runs after `limit`.
    pub(crate) fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        let deadline = Instant::now() + limit;
        loop {
            let status = self.0.try_wait()?;
            if status.is_some() || Instant::now() >= deadline {
                return Ok(status);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Kills the child and all that it has started, which would otherwise keep our output open. A
    /// process group would do that too, but the terminal's Ctrl-C would not reach it.
    pub(crate) fn kill_tree(self) {
        kill_tree(Pid::from_child(&self.0));
    }
}

fn kill_tree(root: Pid) {
    // Once stopped, it starts no more and reaps none. Signals fail only if it is already gone.
    let _ = kill_process(root, Signal::STOP);
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids =
        processes.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(|&pid| parent_of(pid) == Some(root)).for_each(kill_tree);
    let _ = kill_process(root, Signal::KILL);
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    Pid::from_raw(parent.trim().parse().ok()?)
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if the child is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(target_os = "linux")]
fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    use rustix::process::{getpid, getppid, set_parent_process_death_signal};

    let parent = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // No signal comes if the parent died before the call above.
        if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: `arm` only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(arm) };
}

/// Messages that a thread reads from a child, so that waiting for one can have a deadline.
pub(crate) struct Inbox<T>(Receiver<Result<T>>);

impl<T: Send + 'static> Inbox<T> {
    /// Runs `read` on a new thread. It passes each message to its argument, and returns when the
    /// stream ends.
    pub(crate) fn fed_by(read: impl FnOnce(&dyn Fn(T)) -> Result<()> + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        // Sending fails only when nobody is left to care.
        thread::spawn(move || {
            if let Err(error) = read(&|message| drop(sender.send(Ok(message)))) {
                drop(sender.send(Err(error)));
            }
        });
        Self(receiver)
    }

    /// The next message, or `None` once the stream has ended.
    pub(crate) fn next(&self, deadline: Instant) -> Result<Option<T>> {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            bail!("timed out");
        };
        match self.0.recv_timeout(left) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => bail!("timed out"),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn killing_a_tree_closes_the_output_that_a_grandchild_holds() {
        let mut command = Command::new("sh");
        command.args(["-c", "(sleep 60 & echo; wait) & wait"]);
        let (process, _, mut output) = Process::spawn_piped(&mut command).unwrap();
        output.read_exact(&mut [0]).unwrap();
        process.kill_tree();
        let end = Inbox::<()>::fed_by(move |_| Ok(output.read_to_end(&mut vec![]).map(drop)?));
        assert!(end.next(Instant::now() + Duration::from_secs(30)).unwrap().is_none());
    }
}
