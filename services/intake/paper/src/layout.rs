//! Words with their places, gathered into cells and lines. Every format ends up in this shape.

/// From the page's top left, in units of about a point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rect {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub rect: Rect,
    /// 1 unless it was recognised in an image.
    pub certainty: f32,
}

/// Words that stand close together on a line.
pub struct Cell {
    pub text: String,
    pub rect: Rect,
    starts: Vec<WordStart>,
}

struct WordStart {
    /// In the cell's text.
    byte: usize,
    left: f32,
    certainty: f32,
}

pub struct Page {
    pub width: f32,
    pub height: f32,
    pub lines: Vec<Vec<Cell>>,
    pub is_scanned: bool,
}

const CHARACTER_WIDTH: f32 = 5.0;
const LINE_HEIGHT: f32 = 12.0;
const COLUMN_CHARACTERS: usize = 48;

impl Rect {
    pub fn height(&self) -> f32 {
        self.bottom - self.top
    }

    pub fn middle(&self) -> f32 {
        (self.top + self.bottom) / 2.0
    }

    pub fn holds(&self, other: &Self) -> bool {
        (self.left..=self.right).contains(&((other.left + other.right) / 2.0))
            && (self.top..=self.bottom).contains(&other.middle())
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            left: self.left.min(other.left),
            top: self.top.min(other.top),
            right: self.right.max(other.right),
            bottom: self.bottom.max(other.bottom),
        }
    }
}

impl Cell {
    fn of(mut words: Vec<Word>) -> Self {
        // A heading in spaced capitals is one word.
        let is_spaced = words.len() > 4
            && words
                .iter()
                .all(|word| word.text.len() == 1 && word.text.starts_with(char::is_uppercase));
        if 2 * words.iter().filter(|word| word.text.starts_with(is_right_to_left)).count()
            > words.len()
        {
            words.reverse();
        }
        let mut cell = Self {
            text: String::new(),
            rect: words[0].rect,
            starts: Vec::with_capacity(words.len()),
        };
        for word in words {
            cell.text += if cell.text.is_empty() || is_spaced { "" } else { " " };
            cell.starts.push(WordStart {
                byte: cell.text.len(),
                left: word.rect.left,
                certainty: word.certainty,
            });
            cell.text += &word.text;
            cell.rect = cell.rect.join(word.rect);
        }
        cell
    }

    /// Of the words that these bytes of the text touch, and the least of their certainties.
    pub fn part(&self, start: usize, end: usize) -> (Rect, f32) {
        let first = self.starts.partition_point(|word| word.byte <= start).saturating_sub(1);
        let after = self.starts.partition_point(|word| word.byte < end).max(first + 1);
        let right = self.starts.get(after).map_or(self.rect.right, |word| word.left);
        let certainty =
            self.starts[first..after].iter().map(|word| word.certainty).fold(1.0, f32::min);
        (Rect { left: self.starts[first].left, right, ..self.rect }, certainty)
    }
}

pub fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fefc}')
}

impl Page {
    pub fn new(width: f32, height: f32, mut words: Vec<Word>, is_scanned: bool) -> Self {
        words.sort_by(|a, b| a.rect.middle().total_cmp(&b.rect.middle()));
        let mut rows: Vec<Vec<Word>> = Vec::new();
        for word in words {
            match rows.last_mut() {
                Some(row)
                    if word.rect.middle() - row[0].rect.middle()
                        < 0.45 * word.rect.height().min(row[0].rect.height()) =>
                {
                    row.push(word)
                }
                _ => rows.push(vec![word]),
            }
        }
        // Tills print with wide spaces.
        let widest_space = if is_scanned { 1.3 } else { 0.75 };
        Self {
            width,
            height,
            lines: rows.into_iter().map(|row| cells(row, widest_space)).collect(),
            is_scanned,
        }
    }

    /// Lays plain text out on a grid. Tabs and runs of spaces part its cells.
    pub fn of_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let (mut words, mut top, mut width) = (Vec::new(), 0.0, 600.0_f32);
        for line in lines {
            let mut column = 0;
            for field in line.split('\t') {
                for text in field.split(' ') {
                    let (left, length) = (column as f32 * CHARACTER_WIDTH, text.chars().count());
                    let rect = Rect {
                        left,
                        top,
                        right: left + length as f32 * CHARACTER_WIDTH,
                        bottom: top + 10.0,
                    };
                    words.extend((!text.trim().is_empty()).then(|| Word {
                        text: text.trim().replace('\0', ""),
                        rect,
                        certainty: 1.0,
                    }));
                    (column, width) = (column + length + 1, width.max(rect.right));
                }
                column = (column + 2).next_multiple_of(COLUMN_CHARACTERS);
            }
            top += LINE_HEIGHT;
        }
        Self::new(width, top.max(800.0), words, false)
    }

    pub fn text(&self) -> String {
        let lines = self
            .lines
            .iter()
            .map(|line| line.iter().map(|cell| cell.text.as_str()).collect::<Vec<_>>().join("\t"));
        lines.collect::<Vec<_>>().join("\n")
    }
}

fn cells(mut row: Vec<Word>, widest_space: f32) -> Vec<Cell> {
    row.sort_by(|a, b| a.rect.left.total_cmp(&b.rect.left));
    // Some programs make bold by printing twice.
    row.dedup_by(|next, word| {
        next.text == word.text && next.rect.left - word.rect.left < 0.15 * word.rect.height()
    });
    let mut groups: Vec<Vec<Word>> = Vec::new();
    for word in row {
        let is_near = |last: &Word| {
            word.rect.left - last.rect.right
                <= widest_space * word.rect.height().min(last.rect.height())
        };
        match groups.last_mut().filter(|group| group.last().is_some_and(is_near)) {
            Some(group) => group.push(word),
            None => groups.push(vec![word]),
        }
    }
    groups.into_iter().map(Cell::of).collect()
}
