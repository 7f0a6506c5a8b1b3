use bareverbs::{Frozen, RemoteAddr, Request};

pub fn read(frozen: Frozen, from: RemoteAddr) {
    let _ = Request::<Frozen>::read(frozen, from);
}

fn main() {}
