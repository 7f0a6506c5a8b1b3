//! Runs the command on a UDP port that no other test has.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bareverbs_shim::{HostDevice, Options, SOFTWARE_ADAPTER};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// Only a broken test waits this long.
pub(crate) const LONG: Duration = Duration::from_secs(60);
const NOBODY: u32 = 65_534;

pub(crate) struct Rig {
    /// Holds the port on an address that no adapter has, so that the kernel gives it to nobody else.
    port: UdpSocket,
    directory: TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let directory = TempDir::with_prefix_in("bareverbs-", "/tmp").unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        Self { port: UdpSocket::bind("127.254.0.1:0").unwrap(), directory }
    }

    /// A file in the directory that the command runs in.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn link(&self) -> String {
        format!("udp:{}", self.port.local_addr().unwrap().port())
    }

    /// A device for playing the command's peer.
    pub(crate) fn device(&self, address: [u8; 4]) -> HostDevice {
        let options = Options::new().with_link(self.link().parse().unwrap());
        options.with_address(address).open(SOFTWARE_ADAPTER).unwrap()
    }

    /// Starts the command with exactly these arguments.
    pub(crate) fn start_bare(&self, arguments: &str, output: Stdio) -> Running {
        // Run through a descriptor, the binary need not be on a path that the user may follow.
        let binary = fs::File::open(env!("CARGO_BIN_EXE_bareverbs")).unwrap();
        let mut command = Command::new("/proc/self/fd/0");
        command.args(arguments.split_whitespace()).current_dir(&self.directory);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Running::new(command.stdin(binary).stdout(output).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Starts the command on the rig's port.
    pub(crate) fn start_into(&self, arguments: &str, output: Stdio) -> Running {
        self.start_bare(&format!("{arguments} --link {}", self.link()), output)
    }

    pub(crate) fn start(&self, arguments: &str) -> Running {
        self.start_into(arguments, Stdio::piped())
    }

    /// Starts a client or a server that a busy machine does not make give up.
    pub(crate) fn start_patient(&self, arguments: &str) -> Running {
        self.start(&format!("{arguments} --timeout {}", LONG.as_secs()))
    }

    /// Starts a patient server, and waits until it listens.
    pub(crate) fn serve(&self, arguments: &str) -> Running {
        let mut server = self.start_patient(&format!("{arguments} --server"));
        server.wait_for("listening on");
        server
    }
}

pub(crate) struct Running {
    child: Child,
    /// Lines of the output, and of the error output too.
    lines: Receiver<String>,
    readers: [Option<JoinHandle<Vec<String>>>; 2],
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) output: Vec<String>,
    pub(crate) errors: Vec<String>,
}

impl Running {
    fn new(mut child: Child) -> Self {
        let (sender, lines) = mpsc::channel();
        let read = |stream: Box<dyn Read + Send>| {
            let sender = sender.clone();
            let lines = BufReader::new(stream).lines().map(Result::unwrap);
            thread::spawn(move || lines.inspect(|line| _ = sender.send(line.clone())).collect())
        };
        let output = child.stdout.take().map(|stream| read(Box::new(stream)));
        let errors = child.stderr.take().map(|stream| read(Box::new(stream)));
        Self { child, lines, readers: [output, errors] }
    }

    /// Gives the next line that contains `wanted`.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, wanted: &str) -> String {
        let mut seen = Vec::new();
        loop {
            match self.lines.recv_timeout(LONG) {
                Ok(line) if line.contains(wanted) => return line,
                Ok(line) => seen.push(line),
                Err(error) => panic!("no line has {wanted:?} ({error}): {seen:#?}"),
            }
        }
    }

    pub(crate) fn signal(self, signal: Signal) -> Ended {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.end()
    }

    /// Sends `signal` again and again, until the command has ended.
    pub(crate) fn pester(mut self, signal: Signal) -> Ended {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() && start.elapsed() < LONG {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
            thread::yield_now();
        }
        self.end()
    }

    pub(crate) fn interrupt(self) -> Ended {
        self.signal(Signal::INT)
    }

    pub(crate) fn end(mut self) -> Ended {
        let last = std::iter::repeat_with(|| self.lines.recv_timeout(LONG)).find_map(Result::err);
        assert_eq!(last, Some(RecvTimeoutError::Disconnected), "the command hangs");
        let lines = |reader: &mut Option<JoinHandle<_>>| reader.take().map(|it| it.join().unwrap());
        let [output, errors] = self.readers.each_mut().map(lines).map(Option::unwrap_or_default);
        Ended { code: self.child.wait().unwrap().code(), output, errors }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if the child is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    /// The output of a run that exited with 0 and had no complaint.
    #[track_caller]
    pub(crate) fn success(self) -> Vec<String> {
        assert!(self.code == Some(0) && self.errors.is_empty(), "{self:#?}");
        self.output
    }

    /// Checks for this exit status and one line of complaint that contains `wanted`.
    #[track_caller]
    pub(crate) fn failure(self, code: i32, wanted: &str) -> Vec<String> {
        let is_wanted = |line: &String| line.starts_with("bareverbs: ") && line.contains(wanted);
        let is_one_line = matches!(&self.errors[..], [line] if is_wanted(line));
        assert!(self.code == Some(code) && is_one_line, "wanted {wanted:?}: {self:#?}");
        self.output
    }
}
