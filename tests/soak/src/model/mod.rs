//! What requests must do: to the peer's memory, and to its receives. Nothing here uses a device.

mod image;
mod mail;
mod work;

pub(crate) use image::Image;
pub(crate) use mail::{Letter, Mail};
pub(crate) use work::{Key, Verb, Work};
