//! A line of a capture is a keyword and words.
//!
//! | Text | Is |
//! |---|---|
//! | `1f` | A word, in hexadecimal |
//! | `0*3` | That many zero words |
//! | `[…]` | The address of these words |
//! | `"name"` | The address of this C string |
//! | `fn` | A host function, whose user data is the next word |

use std::ffi::{CString, c_void};
use std::ops::Range;

/// Addresses in this range move down, to where nothing of the replaying process lies.
const MAPPED: Range<u64> = 0x7000_0000_0000..0x8000_0000_0000;
const SHIFT: u64 = 0x5000_0000_0000;

/// What a line's words point to is never freed.
pub struct Line<'a> {
    pub keyword: &'a str,
    pub words: Vec<u64>,
    /// The way to a host function: an index into `words`, then one into each block on the way.
    pub function_at: Option<Vec<usize>>,
}

extern "C" fn host_function(_: *mut c_void) {}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (keyword, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (mut open, mut function_at) = (vec![Vec::new()], None);
        let number = |digits| {
            u64::from_str_radix(digits, 16).unwrap_or_else(|_| panic!("{digits} in {text}"))
        };
        let spaced = rest.replace('[', "[ ").replace(']', " ]");
        for token in spaced.split_whitespace() {
            let (word, count) = match token {
                "[" => {
                    open.push(Vec::new());
                    continue;
                }
                "]" => (open.pop().unwrap().leak().as_ptr() as u64, 1),
                "fn" => {
                    function_at = Some(open.iter().map(Vec::len).collect());
                    (host_function as *const () as u64, 1)
                }
                _ if token.starts_with('"') => (
                    CString::new(token.trim_matches('"')).unwrap().into_raw() as u64,
                    1,
                ),
                _ if token.starts_with("0*") => (0, number(&token[2..])),
                _ => (
                    number(token)
                        - if MAPPED.contains(&number(token)) {
                            SHIFT
                        } else {
                            0
                        },
                    1,
                ),
            };
            open.last_mut()
                .unwrap()
                .extend(std::iter::repeat_n(word, count as usize));
        }
        Self {
            keyword,
            words: open.pop().unwrap(),
            function_at,
        }
    }

    /// The host function and its user data, as they are now.
    pub unsafe fn function(&self) -> Option<[u64; 2]> {
        let (last, way) = self.function_at.as_ref()?.split_last()?;
        let block = way.iter().fold(self.words.as_ptr(), |block, &index| {
            *block.add(index) as *const u64
        });
        Some(*block.add(*last).cast())
    }
}
