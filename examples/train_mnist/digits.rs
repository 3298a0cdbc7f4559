//! Handwritten digits from a CSV file.

use std::io::Read;
use std::path::Path;

pub const SIDE: usize = 28;
const COLUMNS: usize = SIDE * SIDE + 1;
/// What headers call the label's column.
const LABELS: [&str; 5] = ["label", "class", "target", "digit", "y"];
/// All of MNIST takes an eighth of this.
const MAX_BYTES: u64 = 1 << 30;

pub struct Digit {
    pub pixels: Vec<u8>,
    pub label: u8,
}

/// A row is the pixels and a label, which comes last unless `label_first` or a header says otherwise.
pub fn load(path: &Path, label_first: bool) -> Result<Vec<Digit>, String> {
    let unreadable = |error: &dyn std::error::Error| format!("cannot read {path:?}: {error}");
    let file = std::fs::File::open(path).map_err(|error| unreadable(&error) + "; pass --data FILE")?;
    let source: Box<dyn Read> = match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        true => Box::new(flate2::read::MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let mut text = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut text).map_err(|error| unreadable(&error))? as u64 > MAX_BYTES {
        return Err(format!("{path:?} is past the limit of 1 GiB"));
    }

    // Spreadsheets separate by semicolons where the comma is the decimal mark.
    let first_lines = &text[..text.len().min(1 << 12)];
    let delimiter = b";\t,".iter().max_by_key(|&mark| first_lines.iter().filter(|&byte| byte == mark).count());
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(*delimiter.unwrap_or(&b','))
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(&text[..]);
    let mut label_at = if label_first { 0 } else { COLUMNS - 1 };
    let mut digits = Vec::new();
    for row in rows.records() {
        let mut row = row.map_err(|error| unreadable(&error))?;
        if row.iter().skip(COLUMNS).all(str::is_empty) {
            row.truncate(COLUMNS);
        }
        if row.iter().all(str::is_empty) {
            continue;
        }
        let refuse = |why: String| format!("{path:?}, line {}: {why}", line_of(&row, &text));
        if row.len() != COLUMNS {
            return Err(refuse(format!(
                "expected {COLUMNS} values separated by commas, semicolons or tabs, got {}",
                row.len()
            )));
        }
        let names_label = |name: &str| LABELS.iter().any(|label| name.trim_matches('\'').eq_ignore_ascii_case(label));
        if let Some(at) = row.iter().position(|name| digits.is_empty() && names_label(name)) {
            label_at = at;
            continue;
        }
        let value = |(at, text): (usize, &str)| {
            let (what, most) = if at == label_at { ("label", 9) } else { ("pixel", 255) };
            let whole = text.parse().ok().filter(|&value: &f32| value == f32::from(value as u8) && value as u8 <= most);
            let wrong = || refuse(format!("expected a {what} from 0 to {most} in column {}, got {text:?}", at + 1));
            whole.map(|value| value as u8).ok_or_else(wrong)
        };
        let mut pixels: Vec<u8> = row.iter().enumerate().map(value).collect::<Result<_, _>>()?;
        digits.push(Digit { label: pixels.remove(label_at), pixels });
    }
    // A corner pixel, taken for the label, is always 0.
    match digits.iter().any(|digit| digit.label != digits[0].label) || digits.is_empty() {
        true => Ok(digits),
        false => Err(format!("{path:?} has only one label in column {}; try --label-first", label_at + 1)),
    }
}

/// A record's position lies before any blank lines, and before the LF of a CRLF.
fn line_of(row: &csv::StringRecord, text: &[u8]) -> u64 {
    row.position().map_or(0, |position| {
        let breaks = text[position.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
        position.line() + breaks.filter(|&&byte| byte == b'\n').count() as u64
    })
}
