//! The parts of a demangled C++ name.

use std::fmt;

/// Substitutions let a short symbol stand for an exponentially long name.
const MAX_DEMANGLED_BYTES: usize = 32 << 10;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

pub fn demangle(symbol: &str) -> Option<String> {
    // The demangler also takes bare types, and would turn a kernel called `f` into `float`.
    if !symbol.starts_with("_Z") || symbol.len() > MAX_DEMANGLED_BYTES {
        return None;
    }
    let mut text = Bounded(String::new());
    let parsed = cpp_demangle::Symbol::new(symbol).ok()?;
    let written = parsed.structured_demangle(&mut text, &Default::default());
    written.ok().map(|()| text.0)
}

/// The characters outside all brackets, the outermost brackets included, with their offsets.
fn top_level(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0usize;
    text.char_indices().filter(move |&(at, c)| match c {
        // A comparison, as in `enable_if<(4)<(8), void>`.
        '<' if text[..at].ends_with(')') && text[at..].starts_with("<(") => false,
        '<' | '(' | '[' | '{' => {
            depth += 1;
            depth == 1
        }
        '>' | ')' | ']' | '}' => {
            depth = depth.saturating_sub(1);
            depth == 0
        }
        _ => depth == 0,
    })
}

/// The members of a list of parameters or template arguments.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let commas = top_level(list).filter_map(|(at, c)| (c == ',').then_some(at));
    let mut start = 0;
    let members = commas.chain([list.len()]).map(move |end| {
        let member = list[start..end].trim();
        start = end + 1;
        member
    });
    members.filter(|member| !member.is_empty())
}

/// Splits `head(inside)` or `head<inside>`.
fn split_group(text: &str, open: char, close: char) -> (&str, Option<&str>) {
    let group = text.strip_suffix(close).and_then(|unclosed| {
        let (at, _) = top_level(unclosed).filter(|&(_, c)| c == open).last()?;
        (at > 0).then(|| (&unclosed[..at], Some(unclosed[at + 1..].trim())))
    });
    group.unwrap_or((text, None))
}

/// `void scope::name<arguments>(parameters)`
#[derive(Debug, PartialEq, Eq)]
pub struct Declaration<'a> {
    /// `scope::name`
    pub qualified: &'a str,
    pub name: &'a str,
    pub arguments: Option<&'a str>,
    pub parameters: Option<&'a str>,
}

impl<'a> Declaration<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (head, parameters) = split_group(text.trim_end_matches(" const"), '(', ')');
        // A space before the bracket is prose, as in `Memcpy HtoD (Pinned -> Device)`.
        if head.ends_with(' ') {
            return Self {
                qualified: text,
                name: text,
                arguments: None,
                parameters: None,
            };
        }
        let (head, arguments) = split_group(head, '<', '>');
        // Only a template's name shows its return type, though other tools write `void` on any kernel.
        let return_type_end = top_level(head).filter(|&(_, c)| c == ' ').last();
        let qualified = match return_type_end {
            Some((at, _)) if arguments.is_some() => &head[at + 1..],
            _ => head.strip_prefix("void ").unwrap_or(head),
        };
        let scope_end = top_level(qualified).filter(|&(_, c)| c == ':').last();
        let name = scope_end.map_or(qualified, |(at, _)| &qualified[at + 1..]);
        Self {
            qualified,
            name: if name.is_empty() { qualified } else { name },
            arguments,
            parameters,
        }
    }
}
