//! Prints a tensor as NumPy prints an array.

use std::fmt;

use crate::runtime::Verdict;
use crate::{DType, Element, Result, Tensor, no_grad};

/// Past this many elements, only the edges of each axis are shown.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;

/// It waits for the device. A precision, as in `{:.3}`, bounds the digits after the point.
impl<T: Element> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `to_string` panics on a formatting error, so a failed read is printed in place of the elements.
        match no_grad(|| self.render(f.precision().unwrap_or(8))) {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{self:?}: {error}>"),
        }
    }
}

impl<T: Element> Tensor<T> {
    fn render(&self, precision: usize) -> Result<String> {
        if self.numel() == 0 {
            return Ok("[]".into());
        }
        let cut: Vec<bool> = self.shape().iter().map(|&size| self.numel() > THRESHOLD && size > 2 * EDGE).collect();
        let mut shown = self.clone();
        for axis in (0..self.rank() as isize).filter(|&axis| cut[axis as usize]) {
            let edge = EDGE as isize;
            shown = Self::concat(&[shown.slice(axis, ..edge, 1)?, shown.slice(axis, -edge.., 1)?], axis)?;
        }
        // No caller gets this error, so it does not count as reported.
        let values = shown.read_judging("to_vec", Verdict::peek)?;
        let words = match T::DTYPE {
            DType::Bool => {
                values.iter().map(|value| if value.to_double() == 0.0 { "False" } else { " True" }.into()).collect()
            }
            dtype if dtype.is_float() => floats(&values, precision),
            _ => values.iter().map(|value| format!("{value:?}")).collect(),
        };
        if self.rank() == 0 {
            return Ok(words[0].trim().replace(".e", "e") + if words[0].ends_with('.') { "0" } else { "" });
        }
        let width = words.iter().map(String::len).max().unwrap_or(0);
        let words: Vec<String> = words.iter().map(|word| format!("{word:>width$}")).collect();
        Ok(nest(&words, shown.shape(), &cut, 1))
    }
}

/// The fewest digits that identify each value, padded so that the points line up.
fn floats<T: Element>(values: &[T], precision: usize) -> Vec<String> {
    let sizes = || values.iter().map(|value| value.to_double().abs()).filter(|size| size.is_finite() && *size != 0.0);
    let least = sizes().fold(f64::INFINITY, f64::min);
    let most = sizes().fold(0.0, f64::max);
    let scientific = most >= 1e8 || least < 0.999_999e-4 || most / least > 1000.0;
    let spell =
        |value: f64, digits: usize| if scientific { format!("{value:.digits$e}") } else { format!("{value:.digits$}") };
    let parts = |&value: &T| {
        let exact =
            |digits: &usize| spell(value.to_double(), *digits).parse().is_ok_and(|read| T::nearest(read) == value);
        let text = spell(value.to_double(), (0..precision).find(exact).unwrap_or(precision));
        let (number, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        (whole.to_owned(), fraction.trim_end_matches('0').to_owned(), exponent.parse::<i32>().unwrap_or(0))
    };
    let parts: Vec<_> = values.iter().map(|value| value.to_double().is_finite().then(|| parts(value))).collect();
    let digits = parts.iter().flatten().map(|(_, fraction, _)| fraction.len()).max().unwrap_or(0);
    let word = |(value, parts): (&T, _)| match parts {
        None => value.to_double().to_string().to_lowercase(),
        Some((whole, fraction, exponent)) if scientific => format!("{whole}.{fraction:0<digits$}e{exponent:+03}"),
        Some((whole, fraction, _)) => format!("{whole}.{fraction:<digits$}"),
    };
    values.iter().zip(parts).map(word).collect()
}

/// Brackets `words`, which start `depth` columns in.
fn nest(words: &[String], shape: &[usize], cut: &[bool], depth: usize) -> String {
    let inner = |words: &[String]| {
        if shape.len() == 1 { words[0].clone() } else { nest(words, &shape[1..], &cut[1..], depth + 1) }
    };
    let mut items: Vec<String> = words.chunks(words.len() / shape[0]).map(inner).collect();
    if cut[0] {
        items.insert(EDGE, "...".into());
    }
    let indent = " ".repeat(depth);
    if shape.len() > 1 {
        return format!("[{}]", items.join(&("\n".repeat(shape.len() - 1) + &indent)));
    }
    let mut lines = vec![items.remove(0)];
    for item in items {
        let line = lines.last_mut().expect("it starts with one");
        if depth + line.len() + 1 + item.len() <= LINE_WIDTH - depth {
            *line = format!("{line} {item}");
        } else {
            line.truncate(line.trim_end().len());
            lines.push(item);
        }
    }
    format!("[{}]", lines.join(&format!("\n{indent}")))
}
