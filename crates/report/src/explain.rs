//! `--explain`: the manual's sections on rules, and on causes of stalls and idle time.

use streamscope_trace::units::printable;

const PAGES: [&str; 4] = [
    include_str!("../../../docs/rules.md"),
    include_str!("../../../docs/stalls.md"),
    include_str!("../../../docs/idle.md"),
    include_str!("../../../docs/memory.md"),
];

/// Each `## id` section, with its heading. Headings in prose have a capital or a space.
fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    PAGES.into_iter().flat_map(|page| {
        page.match_indices("\n## ").filter_map(|(at, _)| {
            let rest = &page[at + 1..];
            let section = &rest[..rest.find("\n## ").unwrap_or(rest.len())];
            let id = section.lines().next()?["## ".len()..].trim();
            let is_id = !id.contains(|c: char| c.is_uppercase() || c == ' ');
            is_id.then_some((id, section))
        })
    })
}

pub(crate) fn find(id: &str) -> Option<&'static str> {
    sections().find(|section| section.0 == id).map(|s| s.1)
}

/// The error lists what there is.
pub fn section(id: &str) -> Result<&'static str, String> {
    find(id).ok_or_else(|| {
        let known: Vec<_> = sections().map(|(id, _)| id).collect();
        format!(
            "no rule or cause of stalls is called `{}`; there are: {}",
            printable(id),
            known.join(", ")
        )
    })
}
