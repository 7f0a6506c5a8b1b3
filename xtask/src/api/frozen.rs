//! Keeps the frozen client as it was, so that nobody mends it in place of the API.

use std::hash::Hasher;

use anyhow::{Result, ensure};
use siphasher::sip::SipHasher13;

use crate::project::Project;

const FOLDER: &str = "tests/frozen";

/// Of the files' contents, in the order of their names. This never changes.
const CHECKSUM: u64 = 0xbaa1_421b_cc14_673d;

pub(crate) fn check(project: &Project) -> Result<()> {
    let (sh, mut hasher) = (project.shell()?, SipHasher13::new());
    for file in sh.read_dir(FOLDER)? {
        // git may have changed the ends of its lines.
        hasher.write(sh.read_file(file)?.replace('\r', "").as_bytes());
    }
    let checksum = hasher.finish();
    ensure!(
        checksum == CHECKSUM,
        "{FOLDER} has been edited: its checksum is {checksum:#x}. Undo that, and mend the API instead"
    );
    Ok(())
}
