//! Directories that are costly to fill. Each is either complete or absent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{FlockOperation, flock};

use crate::ui;

pub(super) struct Cache {
    root: PathBuf,
    /// Keeps a second xtask from filling the same entry.
    _lock: File,
}

impl Cache {
    pub(super) fn open(root: PathBuf) -> Result<Self> {
        fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
        let lock = File::create(root.join("lock"))?;
        if flock(&lock, FlockOperation::NonBlockingLockExclusive).is_err() {
            let _busy = ui::busy("Waiting for another xtask to finish its set-up");
            flock(&lock, FlockOperation::LockExclusive)?;
        }
        Ok(Self { root, _lock: lock })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(super) fn get(&self, name: &str) -> Option<PathBuf> {
        Some(self.path(name)).filter(|entry| entry.is_dir())
    }

    /// The entry called `name`. If there is none, `fill` makes it from an empty directory.
    pub(super) fn get_or_fill(
        &self,
        name: &str,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        if let Some(entry) = self.get(name) {
            return Ok(entry);
        }
        let partial = self.path(&format!("{name}.partial"));
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        fill(&partial)?;
        fs::rename(&partial, self.path(name))?;
        Ok(self.path(name))
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn an_interrupted_entry_is_redone_from_nothing_and_then_kept() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path().to_owned()).unwrap();
        let interrupted = cache.get_or_fill("entry", |dir| {
            fs::write(dir.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err() && cache.get("entry").is_none());

        let entry = cache.get_or_fill("entry", |dir| Ok(fs::write(dir.join("whole"), "")?));
        let entry = entry.unwrap();
        assert!(entry.join("whole").exists() && !entry.join("half").exists());
        assert_eq!(cache.get_or_fill("entry", |_| bail!("filled twice")).unwrap(), entry);
    }
}
