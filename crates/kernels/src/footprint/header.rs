//! Declares items for the host, and spells the same items in C++ for the device.

/// Passes constants, modules of constants and structs through. For the test that keeps
/// `footprint/layout.h` current, it also defines `declarations`, which gives them in C++.
macro_rules! shared {
    ($(
        $(#[$meta:meta])* pub
        $(const $constant:ident: $type:ty = $value:expr;)?
        $(mod $module:ident {
            $($(#[$member_meta:meta])* pub const $member:ident: $member_type:ty = $number:expr;)*
        })?
        $(struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $field_type:tt,)* })?
    )*) => {
        $($crate::footprint::header::shared!(@item [$(#[$meta])*]
            $(pub const $constant: $type = $value;)?
            $(pub mod $module { $($(#[$member_meta])* pub const $member: $member_type = $number;)* })?
            $(#[repr(C)] pub struct $name { $($(#[$field_meta])* pub $field: $field_type,)* })?
        );)*

        #[cfg(test)]
        pub(super) fn declarations() -> Vec<String> {
            use super::header::cpp;
            vec![$(
                $(cpp::constant(stringify!($constant), $constant),)?
                $(cpp::namespace(
                    stringify!($module),
                    &[$(cpp::constant(stringify!($member), $module::$member)),*],
                ),)?
                $(cpp::structure::<$name>(
                    stringify!($name),
                    &[$((stringify!($field), stringify!($field_type))),*],
                ),)?
            )*]
        }
    };
    (@item [$($meta:tt)*] $item:item) => { $($meta)* $item };
}

pub(super) use shared;

#[cfg(test)]
pub(super) mod cpp {
    const PREAMBLE: &str = "\
// Generated from src/footprint/layout.rs, which explains it, by build.sh.
#pragma once

typedef unsigned long long u64;
typedef unsigned u32;
";

    /// Always 32 bits wide, since the patch has no registers to spare.
    pub fn constant(name: &str, value: impl TryInto<u32, Error: std::fmt::Debug>) -> String {
        format!("constexpr u32 {name} = {};", value.try_into().unwrap())
    }

    pub fn namespace(name: &str, members: &[String]) -> String {
        format!("\nnamespace {name} {{\n{}\n}}", members.join("\n"))
    }

    pub fn structure<T>(name: &str, fields: &[(&str, &str)]) -> String {
        let declare = |&(field, kind): &(&str, &str)| match kind.split_once(';') {
            Some((item, count)) => format!("  {} {field}[{};\n", &item[1..], count.trim()),
            None => format!("  {kind} {field};\n"),
        };
        let fields: String = fields.iter().map(declare).collect();
        let (size, alignment) = (size_of::<T>(), align_of::<T>());
        format!(
            "\nstruct alignas({alignment}) {name} {{\n{fields}}};\nstatic_assert(sizeof({name}) == {size});"
        )
    }

    #[test]
    fn the_header_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/footprint/layout.h");
        let declarations = crate::footprint::layout::declarations().join("\n");
        let header = format!("{PREAMBLE}\n{declarations}\n");
        if std::env::var_os("WRITE_LAYOUT").is_some() {
            std::fs::write(path, &header).unwrap();
        }
        let committed = std::fs::read_to_string(path).unwrap();
        assert_eq!(committed, header, "run footprint/build.sh");
    }
}
