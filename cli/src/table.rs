//! Columns of text, printed a page at a time.

use std::io::{self, Write, stdout};

use crate::output::tame;

const CELL_CHARACTERS: usize = 300;

pub struct Table {
    /// Until it has been printed.
    heading: Option<Vec<String>>,
    widths: Vec<usize>,
}

impl Table {
    pub fn new<'a>(heading: impl IntoIterator<Item = &'a str>) -> Table {
        let heading: Vec<String> = heading.into_iter().map(str::to_owned).collect();
        Table { widths: vec![0; heading.len()], heading: Some(heading) }
    }

    /// The cells may hold text from tasks.
    pub fn print(&mut self, rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
        let rows: Vec<Vec<String>> =
            self.heading.take().into_iter().chain(rows).map(|row| row.into_iter().map(cell).collect()).collect();
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(cell.chars().count());
        }
        let mut out = io::BufWriter::new(stdout().lock());
        for row in &rows {
            let line: String = row.iter().zip(&self.widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect();
            writeln!(out, "{}", line.trim_end())?;
        }
        out.flush()
    }
}

fn cell(mut text: String) -> String {
    if let Some((cut, _)) = text.char_indices().nth(CELL_CHARACTERS) {
        text.replace_range(cut.., "…");
    }
    tame(&text)
}
