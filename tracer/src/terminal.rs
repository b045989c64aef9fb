//! Text on its way to a terminal.

use std::io::{self, Write};

/// Names come from traced programs, and must not be able to move the cursor or start a line.
pub fn plain(text: &str) -> String {
    let visible =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(visible).collect()
}

/// One line on stderr. A closed stderr must not cost the traced program its exit status.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("tracer: {}\n", plain(message)).as_bytes());
}

/// A report on stdout. A reader that leaves early, such as `head`, is no error.
pub fn report(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
