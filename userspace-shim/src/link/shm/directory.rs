//! Where one user's processes find each other: a directory that nobody else can enter.
//!
//! It holds one empty file, for locks, and a socket for each process. Since only its owner can add to
//! it or replace it, what is checked once stays true.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use crate::link::refusal::{cannot, invalid};

pub(super) const PARENT: &str = "/dev/shm";
/// With the rest of a socket's path, this stays within 107 bytes.
const MAX_NAME: usize = 64;
const STICKY: u32 = 0o1000;

/// A process's number on its fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Seat(pub(super) u8);

pub(in crate::link) fn check_fabric(name: &str) -> io::Result<()> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(());
    }
    Err(invalid(format!(
        "{name:?} is not a fabric's name: give 1 to {MAX_NAME} letters, digits, dots, - and _"
    )))
}

pub(super) struct Directory(PathBuf);

impl Directory {
    pub(super) fn open(parent: &Path) -> io::Result<Self> {
        let path = parent.join(format!("bareverbs-{}", geteuid().as_raw()));
        let failed = |error| cannot(format_args!("make {path:?} for the shm link"), error);
        let above = fs::metadata(parent).map_err(failed)?;
        let is_guarded = above.mode() & 0o022 == 0 || above.mode() & STICKY != 0;
        if !is_guarded {
            return Err(denied(format!(
                "anyone can replace what is in {parent:?}: make it sticky"
            )));
        }
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(failed(error)),
            _ => {}
        }
        let found = fs::symlink_metadata(&path).map_err(failed)?;
        check_private(&path, &found, found.is_dir()).map(|()| Self(path))
    }

    /// A new open description of the file for locks.
    pub(super) fn lock_file(&self) -> io::Result<File> {
        let path = self.0.join("locks");
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path);
        let file = file.map_err(|error| cannot(format_args!("open {path:?}"), error))?;
        let found = file.metadata()?;
        check_private(&path, &found, found.is_file()).map(|()| file)
    }

    pub(super) fn socket(&self, fabric: &str, seat: Seat) -> PathBuf {
        self.0.join(format!("{fabric}.{}", seat.0))
    }

    /// The fabric and seat of every socket, whether or not its process lives.
    pub(super) fn sockets(&self) -> impl Iterator<Item = (String, Seat)> {
        fs::read_dir(&self.0).into_iter().flatten().filter_map(|entry| {
            let name = entry.ok()?.file_name();
            let (fabric, seat) = name.to_str()?.rsplit_once('.')?;
            Some((fabric.to_owned(), Seat(seat.parse().ok()?)))
        })
    }
}

fn check_private(path: &Path, found: &Metadata, is_right_kind: bool) -> io::Result<()> {
    if is_right_kind && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(denied(format!("{path:?} is a link, is another user's or is open to others: remove it")))
}

fn denied(message: String) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, message)
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, chown, symlink};

    use super::*;

    #[test]
    fn only_a_private_directory_and_file_are_used() {
        let parent = tempfile::tempdir().unwrap();
        let chmod = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        let refusal = || Directory::open(parent.path()).and_then(|it| it.lock_file()).err();
        let is_denied = || refusal().is_some_and(|it| it.kind() == ErrorKind::PermissionDenied);
        chmod(parent.path(), 0o777).unwrap();
        assert!(is_denied());
        chmod(parent.path(), 0o1777).unwrap();
        assert!(refusal().is_none());

        let own = Directory::open(parent.path()).unwrap().0;
        for (path, open, closed) in [(own.clone(), 0o750, 0o700), (own.join("locks"), 0o606, 0o600)]
        {
            chmod(&path, open).unwrap();
            assert!(is_denied());
            chmod(&path, closed).unwrap();
            // Only root can give a file away.
            if geteuid().is_root() {
                chown(&path, Some(1), None).unwrap();
                assert!(is_denied());
                chown(&path, Some(0), None).unwrap();
            }
            let moved = parent.path().join("moved");
            fs::rename(&path, &moved).and_then(|()| symlink(&moved, &path)).unwrap();
            assert!(refusal().is_some());
            fs::remove_file(&path).and_then(|()| fs::rename(&moved, &path)).unwrap();
            assert!(refusal().is_none());
        }
    }
}
