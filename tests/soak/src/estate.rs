//! Memory that is taken for good, and so is handed from one user to the next.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hint::black_box;

use anyhow::{Result, ensure};
use bareverbs::{Arena, Memory};

pub(crate) const GUARD: u8 = 0xd7;
const GUARD_LEN: usize = 64;
const ARENA_LEN: usize = 4 << 20;

/// The bytes just before and just after a region.
pub(crate) struct Guards([&'static [u8]; 2]);

#[derive(Default)]
pub(crate) struct Estate {
    /// By their lengths.
    plots: RefCell<BTreeMap<usize, Vec<(Memory, Guards)>>>,
    arenas: RefCell<Vec<Arena>>,
}

impl Estate {
    /// Memory for a region, aligned for atomics. It holds whatever its last user left.
    pub(crate) fn take_plot(&self, len: usize) -> (Memory, Guards) {
        self.plots.borrow_mut().entry(len).or_default().pop().unwrap_or_else(|| {
            let all = vec![GUARD; len + 2 * GUARD_LEN + 8].leak();
            let (before, rest) = all.split_at_mut(GUARD_LEN + all.as_ptr().align_offset(8));
            let (memory, after) = rest.split_at_mut(len);
            (memory.into(), Guards([before, after]))
        })
    }

    pub(crate) fn return_plot(&self, memory: Memory, guards: Guards) -> Result<()> {
        // The compiler may assume that nothing has written them.
        let [before, after] = black_box(guards.0);
        let is_its_own = (before.as_ptr_range().end..after.as_ptr()) == memory.as_ptr_range();
        ensure!(is_its_own, "a region came back with other memory");
        ensure!(before.iter().all(|&byte| byte == GUARD), "a guard byte before a region changed");
        ensure!(after.iter().all(|&byte| byte == GUARD), "a guard byte after a region changed");
        self.plots.borrow_mut().entry(memory.len()).or_default().push((memory, guards));
        Ok(())
    }

    pub(crate) fn take_arena(&self) -> Result<Arena> {
        let new = || Arena::new(vec![0; ARENA_LEN].leak());
        Ok(self.arenas.borrow_mut().pop().map_or_else(new, Ok)?)
    }

    /// It must be wholly free, so that its next user finds it as new.
    pub(crate) fn return_arena(&self, arena: Arena) {
        self.arenas.borrow_mut().push(arena);
    }
}
