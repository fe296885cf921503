//! Two releases of the same types read each other's bytes.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

mod earlier {
    use super::Wire;

    #[derive(Debug, PartialEq, Wire)]
    pub enum Shape {
        #[wire(unknown)]
        Other,
        Line {
            points: Vec<Point>,
            width: u32,
        },
    }

    #[derive(Debug, PartialEq, Wire)]
    pub struct Point {
        pub x: i64,
        pub ink: Ink,
    }

    #[derive(Debug, PartialEq, Wire)]
    pub enum Ink {
        Black,
    }
}

mod later {
    use super::Wire;

    #[derive(Debug, PartialEq, Wire)]
    pub enum Shape {
        Other,
        Line {
            points: Vec<Point>,
            width: u32,
            #[wire(added)]
            label: String,
        },
        Dot(Point),
    }

    #[derive(Debug, PartialEq, Wire)]
    pub struct Point {
        pub x: i64,
        pub ink: Ink,
        #[wire(added)]
        pub y: Option<f64>,
    }

    #[derive(Debug, PartialEq, Wire)]
    pub enum Ink {
        Black,
        Grey(u8),
    }
}

fn bytes_of(value: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    Writer::append_to(&mut bytes, |out| value.encode(out));
    bytes
}

fn read<'a, T: Decode<'a>>(bytes: &'a [u8], has_lengths: bool) -> Result<T, Fault> {
    let mut reader = Reader::new(bytes, has_lengths);
    T::decode(&mut reader).inspect(|_| assert!(reader.bytes.is_empty()))
}

fn earlier_line() -> earlier::Shape {
    let (x, ink) = (-3, earlier::Ink::Black);
    let points = vec![earlier::Point { x, ink }];
    earlier::Shape::Line { points, width: 300 }
}

fn later_line(ink: later::Ink, y: Option<f64>, label: &str) -> later::Shape {
    later::Shape::Line {
        points: vec![later::Point { x: -3, ink, y }],
        width: 300,
        label: label.into(),
    }
}

#[test]
fn unknown_fields_are_stepped_over_and_unknown_variants_get_the_nearest_stand_in() {
    let (x, ink, y) = (1, later::Ink::Black, None);
    let written = vec![
        later::Shape::Dot(later::Point { x, ink, y }),
        later_line(later::Ink::Grey(7), None, ""),
        later_line(later::Ink::Black, Some(0.5), "long".repeat(5000).as_str()),
    ];
    let expected = vec![earlier::Shape::Other, earlier::Shape::Other, earlier_line()];
    assert_eq!(read(&bytes_of(&written), true), Ok(expected));
    assert_eq!(read(&bytes_of(&written), true), Ok(written));
}

#[test]
fn added_fields_have_their_defaults_with_lengths_and_without() {
    let with_lengths = [1, 7, 1, 3, 5, 0, 0, 0xac, 0x02];
    assert_eq!(bytes_of(&earlier_line()), with_lengths);
    let expected = || Ok(later_line(later::Ink::Black, None, ""));
    assert_eq!(read(&with_lengths, true), expected());
    assert_eq!(read(&[1, 1, 5, 0, 0xac, 0x02], false), expected());
}

#[test]
fn a_missing_field_that_every_release_wrote_is_malformed() {
    let malformed = Err::<earlier::Shape, _>(Fault::Malformed);
    assert_eq!(read(&[1, 1, 0], true), malformed);
    assert_eq!(read(&[1, 9, 0, 0], true), malformed);
    assert_eq!(read(&[9], false), malformed);
}

#[test]
fn a_body_of_any_length_comes_back_whatever_room_there_was() {
    for length in (110..270).chain(16_370..16_390) {
        let line = || later_line(later::Ink::Black, None, &"x".repeat(length));
        assert_eq!(read(&bytes_of(&line()), true), Ok(line()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_value_comes_back(numbers: ((u64, i64), [i32; 3]), text: Option<String>, bytes: Vec<u8>) {
        let value = (numbers, (text, bytes));
        prop_assert_eq!(read(&bytes_of(&value), true), Ok(value));
    }
}
