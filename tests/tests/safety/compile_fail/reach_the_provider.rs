use bareverbs_shim::sim::Node;

pub fn by_field(node: &mut Node) {
    let _ = &mut node.provider;
}

pub fn through_the_view(node: &mut Node) {
    let _ = node.view().0;
}

fn main() {}
