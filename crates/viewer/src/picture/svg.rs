//! Writes a draw list as SVG.

use crate::scene::{DASH, DrawList, Font, HATCH_PITCH, Shape, bar_rects};
use ecolor::Color32;
use emath::{Align, Pos2, Rect, Vec2};
use std::collections::BTreeMap;
use std::fmt::{self, Write};

/// `name` tells its ids from those of other pictures in one page.
pub fn write(list: &DrawList, size: Vec2, name: u32) -> String {
    let mut svg = String::new();
    write_document(&mut svg, list, size, name).expect("a string takes any text");
    svg
}

fn write_document(
    svg: &mut String,
    list: &DrawList,
    Vec2 { x, y }: Vec2,
    name: u32,
) -> fmt::Result {
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{x}" height="{y}" viewBox="0 0 {x} {y}" xml:space="preserve"><g>"#
    )?;
    for (id, shape) in list.shapes.iter().enumerate() {
        write_shape(svg, format_args!("{name:x}-{id}"), shape)?;
    }
    writeln!(svg, "</g></svg>")
}

fn write_shape(svg: &mut String, id: fmt::Arguments, shape: &Shape) -> fmt::Result {
    match shape {
        Shape::Clip(rect) => writeln!(
            svg,
            r#"</g><clipPath id="c{id}"><rect {}/></clipPath><g clip-path="url(#c{id})">"#,
            geometry(*rect)
        ),
        Shape::Fill {
            rect,
            radius,
            color,
        } => {
            let (rect, fill) = (geometry(*rect), paint("fill", *color));
            writeln!(svg, r#"<rect {rect} rx="{radius}" {fill}/>"#)
        }
        Shape::Outline {
            rect,
            radius,
            width,
            color,
        } => {
            let (rect, stroke) = (geometry(rect.shrink(width / 2.0)), paint("stroke", *color));
            writeln!(
                svg,
                r#"<rect {rect} rx="{radius}" fill="none" {stroke} stroke-width="{width}"/>"#
            )
        }
        Shape::Hatch { rect, color } => {
            let (rect, fill) = (geometry(*rect), paint("fill", *color));
            let pitch = HATCH_PITCH / std::f32::consts::SQRT_2;
            writeln!(
                svg,
                r#"<pattern id="h{id}" width="{pitch}" height="{pitch}" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="2" height="{pitch}" {fill}/></pattern><rect {rect} fill="url(#h{id})"/>"#
            )
        }
        Shape::Strip { rect, columns } => write_bars(
            svg,
            *rect,
            &Vec::from_iter(columns.iter().map(|&color| (1.0, color))),
        ),
        Shape::Bars { rect, bars } => write_bars(svg, *rect, bars),
        Shape::Line {
            points,
            width,
            color,
            dashed,
        } => {
            let (points, stroke) = (coordinates(points), paint("stroke", *color));
            write!(
                svg,
                r#"<polyline points="{points}" fill="none" {stroke} stroke-width="{width}""#
            )?;
            if *dashed {
                write!(svg, r#" stroke-dasharray="{} {}""#, DASH[0], DASH[1])?;
            }
            writeln!(svg, "/>")
        }
        Shape::Polygon { points, color } => {
            let (points, fill) = (coordinates(points), paint("fill", *color));
            writeln!(svg, r#"<polygon points="{points}" {fill}/>"#)
        }
        Shape::Text {
            at,
            align,
            text,
            font,
            color,
        } => {
            let (family, size) = match font {
                Font::Sans(size) => ("Ubuntu, Helvetica, Arial, sans-serif", size),
                Font::Mono(size) => ("Hack, Menlo, DejaVu Sans Mono, monospace", size),
            };
            let anchor = match align {
                Align::Min => "start",
                Align::Center => "middle",
                Align::Max => "end",
            };
            let (x, baseline, fill) = (at.x, (at.y + size * 0.35).round(), paint("fill", *color));
            writeln!(
                svg,
                r#"<text x="{x:.1}" y="{baseline}" font-family="{family}" font-size="{size}" text-anchor="{anchor}" {fill}>{}</text>"#,
                escaped(text)
            )
        }
    }
}

/// One path for each colour, of the runs of columns that have it.
fn write_bars(svg: &mut String, rect: Rect, bars: &[(f32, Color32)]) -> fmt::Result {
    let mut paths: BTreeMap<[u8; 4], String> = BTreeMap::new();
    for (bar, color) in bar_rects(rect, bars).filter(|bar| bar.1 != Color32::TRANSPARENT) {
        let [x, y, width, height] = [bar.left(), bar.top(), bar.width(), bar.height()]
            .map(|length| (length * 10.0).round() / 10.0);
        let path = paths.entry(color.to_array()).or_default();
        write!(path, "M{x} {y}h{width}v{height}h-{width}z")?;
    }
    paths.into_iter().try_for_each(|([r, g, b, a], path)| {
        let fill = paint("fill", Color32::from_rgba_premultiplied(r, g, b, a));
        writeln!(
            svg,
            r#"<path d="{path}" {fill} shape-rendering="crispEdges"/>"#
        )
    })
}

fn geometry(rect: Rect) -> String {
    let (Pos2 { x, y }, size) = (rect.min, rect.size().max(Vec2::ZERO));
    format!(
        r#"x="{x:.1}" y="{y:.1}" width="{:.1}" height="{:.1}""#,
        size.x, size.y
    )
}

fn coordinates(points: &[Pos2]) -> String {
    let pairs = points.iter().map(|p| format!("{:.1},{:.1}", p.x, p.y));
    pairs.collect::<Vec<_>>().join(" ")
}

fn paint(property: &str, color: Color32) -> String {
    let [r, g, b, a] = color.to_srgba_unmultiplied();
    let paint = format!(r##"{property}="#{r:02x}{g:02x}{b:02x}""##);
    match a {
        255 => paint,
        _ => format!(
            r#"{paint} {property}-opacity="{:.2}""#,
            f32::from(a) / 255.0
        ),
    }
}

/// XML cannot hold the two non-characters at all.
fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    (text.replace('>', "&gt;")).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
