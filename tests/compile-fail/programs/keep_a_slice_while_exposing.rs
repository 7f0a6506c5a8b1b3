use bareverbs::{Access, Buffer, Device};

pub fn expose(device: &mut Device, buffer: Buffer) -> u8 {
    let bytes: &[u8] = &buffer;
    let _ = device.expose(buffer, Access::REMOTE_WRITE);
    bytes[0]
}

fn main() {}
