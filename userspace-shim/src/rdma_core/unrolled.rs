//! A loop for bodies of a dozen instructions.

/// Runs `step` on each pair. Gives `None` as soon as that does, or if `from` is the shorter. The
/// compiler unrolls no loop with two exits, and the looping would be a fifth of the work.
#[inline(always)]
pub(super) fn each_pair<T, F>(
    mut to: &mut [T],
    from: &[F],
    step: impl Fn(&mut T, &F) -> Option<()>,
) -> Option<()> {
    let mut from = from.get(..to.len())?;
    while let Some((eight, rest)) = from.split_first_chunk::<8>() {
        let slots = to.split_off_mut(..8)?;
        macro_rules! steps {
            ($($at:literal)*) => { $(step(&mut slots[$at], &eight[$at])?;)* };
        }
        steps!(0 1 2 3 4 5 6 7);
        from = rest;
    }
    for (to, from) in to.iter_mut().zip(from) {
        step(to, from)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_visited_in_order_until_one_fails() {
        let from = Vec::from_iter(1..=20);
        for (len, bad) in (0..=20).flat_map(|len| (1..=21).map(move |bad| (len, bad))) {
            let mut to = vec![0; len];
            let ended = each_pair(&mut to, &from, |to, &from| (from != bad).then(|| *to = from));
            assert_eq!(ended.is_some(), bad > len);
            assert!(to.into_iter().eq((1..=len).map(|at| if at < bad { at } else { 0 })));
        }
        assert_eq!(each_pair(&mut [0; 2], &[1], |_, _| Some(())), None);
    }
}
