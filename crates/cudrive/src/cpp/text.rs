//! A message that is put together in a `const fn`, where `format!` cannot be used.

/// What does not fit is left out.
pub(super) struct Text {
    bytes: [u8; 512],
    length: usize,
}

impl Text {
    pub const fn new() -> Self {
        Self { bytes: [0; 512], length: 0 }
    }

    pub const fn words(mut self, parts: &[&str]) -> Self {
        let mut index = 0;
        while index < parts.len() {
            let (part, free) = (parts[index].as_bytes(), self.bytes.split_at_mut(self.length).1);
            if let Some((room, _)) = free.split_at_mut_checked(part.len()) {
                room.copy_from_slice(part);
                self.length += part.len();
            }
            index += 1;
        }
        self
    }

    pub const fn number(self, number: usize) -> Self {
        let text = if number < 10 { self } else { self.number(number / 10) };
        text.words(&[["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"][number % 10]])
    }

    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.length).0) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    }
}
