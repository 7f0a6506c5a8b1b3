//! What the host does for the board through semihosting: logs, the command line and exit.

use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, Ordering};

use defmt_semihosting as _;
use heapless::String;

use crate::Error;

const MAX_COMMAND_LINE: usize = 256;

/// The image's arguments: QEMU's `-semihosting-config arg=NAME,arg=...`.
pub struct CommandLine(String<MAX_COMMAND_LINE>);

impl CommandLine {
    /// Asks the host for the command line.
    ///
    /// # Errors
    ///
    /// If it is longer than 255 bytes or is not UTF-8.
    pub fn read() -> Result<Self, Error> {
        let words = semihosting::experimental::env::args::<MAX_COMMAND_LINE>();
        let mut line = String::new();
        for word in (&words.map_err(|_| Error::CommandLine)?).skip(1) {
            let word = word.map_err(|_| Error::CommandLine)?;
            line.push_str(word).and_then(|()| line.push(' ')).map_err(|_| Error::CommandLine)?;
        }
        Ok(Self(line))
    }

    /// The arguments that follow the image's name. None contains a space.
    pub fn args(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.split_ascii_whitespace()
    }
}

/// Stops QEMU, which exits with `status`.
pub fn exit(status: u8) -> ! {
    semihosting::process::exit(status.into())
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    // A panic inside the logger would panic again when it is logged.
    static PANICKING: AtomicBool = AtomicBool::new(false);
    if !PANICKING.swap(true, Ordering::Relaxed) {
        if cfg!(target_arch = "arm") {
            // The message would bring in `core::fmt`, and its place the name of every source file.
            defmt::error!("panic");
        } else {
            defmt::error!("{}", defmt::Display2Format(info));
        }
    }
    exit(101)
}
