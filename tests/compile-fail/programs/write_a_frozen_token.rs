use bareverbs::Frozen;

pub fn write(frozen: &mut Frozen) {
    frozen[0] = 1;
}

fn main() {}
