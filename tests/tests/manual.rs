//! The manual holds together: its links lead somewhere, and its Rust blocks are compiled.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Each page's path from the root, and its text.
fn pages() -> Vec<(PathBuf, String)> {
    let entries = ["", "docs"].into_iter().flat_map(|it| fs::read_dir(root().join(it)).unwrap());
    let pages: Vec<_> = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| (path.strip_prefix(root()).unwrap().into(), fs::read_to_string(&path).unwrap()))
        .collect();
    assert!(pages.len() > 20);
    pages
}

/// The lines outside code blocks.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n```").step_by(2).flat_map(str::lines)
}

fn link_targets(text: &str) -> impl Iterator<Item = &str> {
    prose(text).flat_map(|line| line.split("](").skip(1)).filter_map(|rest| rest.split(')').next())
}

/// What a link calls each heading.
fn anchors(text: &str) -> impl Iterator<Item = String> {
    prose(text).filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|&it| it.is_alphanumeric() || "-_".contains(it)).collect()
    })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for target in link_targets(&text).filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let own = root().join(&page);
            let path = if file.is_empty() { own } else { own.with_file_name(file) };
            let has_anchor = |text: String| anchors(&text).any(|it| it == anchor);
            let is_sound = match anchor {
                "" => path.exists(),
                _ => fs::read_to_string(path).is_ok_and(has_anchor),
            };
            if !is_sound {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = include_str!("../../README.md");
    for (page, _) in pages().into_iter().filter(|(page, _)| page != Path::new("README.md")) {
        assert!(link_targets(readme).any(|target| page == Path::new(target)), "{}", page.display());
    }
}

#[test]
fn every_rust_block_is_compiled() {
    let doc_tests = include_str!("../src/lib.rs");
    for (page, text) in pages().into_iter().filter(|(_, text)| text.contains("```rust")) {
        let page = page.display();
        assert!(doc_tests.contains(&format!("../{page}\"")), "tests/src/lib.rs lacks {page}");
        assert!(!text.contains("```rust,ignore"), "{page}");
    }
}
