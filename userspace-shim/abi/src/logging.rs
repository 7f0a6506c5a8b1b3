//! `BAREVERBS_LOG`: lines on standard error, from this crate and those under it.

use std::sync::Once;

use log::{LevelFilter, Log, Metadata, Record};
use rustix::io::retry_on_intr;

struct StandardError;

impl Log for StandardError {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let line = format!("bareverbs[{}]: {}\n", std::process::id(), record.args());
        // std's way has a lock, which `fork` could copy while it is held, and can be cancelled.
        // There is nowhere else to report that this failed.
        let _ = retry_on_intr(|| rustix::io::write(std::io::stderr(), line.as_bytes()));
    }

    fn flush(&self) {}
}

pub(crate) fn start() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let wanted = std::env::var("BAREVERBS_LOG").ok().filter(|text| !text.is_empty());
        let level = wanted.as_deref().map_or(Ok(LevelFilter::Error), str::parse);
        // The libraries have a `log` of their own, so nobody else can have set it.
        let _ = log::set_logger(&StandardError);
        log::set_max_level(*level.as_ref().unwrap_or(&LevelFilter::Error));
        if level.is_err() {
            log::error!("BAREVERBS_LOG is not one of off, error, warn, info, debug and trace");
        }
    });
}
