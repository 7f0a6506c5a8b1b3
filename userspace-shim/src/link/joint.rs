//! A pcap file that several processes write at once.
//!
//! Each appends whole records in one write, and holds a shared lock that keeps the file from being
//! started afresh.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::refusal::{cannot, invalid};
use crate::pcap::{self, Recorder};

/// Empties the file, unless another process is capturing to it.
pub(crate) fn start_joint_capture(path: &Path) -> io::Result<()> {
    let start = || {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => file.set_len(0).and_then(|()| write_header(&file)),
            Err(TryLockError::WouldBlock) => Ok(()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    };
    start().map_err(|error| failure(path, error))
}

/// Adds to the file, which is made if it is not there.
pub(super) fn join(path: &Path) -> io::Result<Recorder> {
    let join = || {
        let start = open(path)?;
        let file = File::options().append(true).open(path)?;
        file.lock_shared()?;
        write_header(&start)?;
        Ok(Recorder::resume(Bursts { file, records: Vec::new() }))
    };
    join().map_err(|error| failure(path, error))
}

fn open(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(invalid("processes can share only a regular file"));
    }
    Ok(file)
}

/// Every process writes the same bytes to the same place, so they need not take turns.
fn write_header(file: &File) -> io::Result<()> {
    let mut header = Vec::new();
    pcap::write_header(&mut header)?;
    let mut found = vec![0; header.len()];
    let len = file.read_at(&mut found, 0)?;
    if found[..len] != header[..len] {
        return Err(invalid("it holds something else"));
    }
    file.write_all_at(&header, 0)
}

fn failure(path: &Path, error: io::Error) -> io::Error {
    cannot(format_args!("write a capture to {path:?}"), error)
}

/// Keeps records until the burst ends, since a `BufWriter` would cut one in two.
struct Bursts {
    file: File,
    records: Vec<u8>,
}

impl Write for Bursts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.records.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(self.records.drain(..).as_slice())
    }
}
