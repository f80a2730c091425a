//! The types that a kernel's arguments can have on the command line.

use serde_json::Value;

/// A type of number, with its ways to and from text.
#[derive(Clone, Copy)]
pub struct Element {
    pub name: &'static str,
    pub size: usize,
    parse: fn(&str) -> Option<Vec<u8>>,
    show: fn(&[u8]) -> String,
}

macro_rules! elements {
    ($($type:ident),*) => {
        [$(Element {
            name: stringify!($type),
            size: size_of::<$type>(),
            parse: |text| Some(text.parse::<$type>().ok()?.to_le_bytes().to_vec()),
            show: |bytes| format!("{:?}", $type::from_le_bytes(bytes.try_into().expect("the bytes of one element"))),
        }),*]
    };
}

const ELEMENTS: [Element; 10] = elements!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);

impl Element {
    pub fn named(name: &str) -> Result<Element, String> {
        let known = ELEMENTS.into_iter().find(|element| element.name == name);
        known.ok_or_else(|| format!("`{name}` is not one of {}", ELEMENTS.map(|element| element.name).join(", ")))
    }

    pub fn encode(self, text: &str) -> Result<Vec<u8>, String> {
        (self.parse)(text).ok_or_else(|| format!("`{text}` is not a value of type {}", self.name))
    }

    /// JSON has no number for `NaN`, `inf` and `-inf`, so they become strings.
    pub fn decode(self, bytes: &[u8]) -> Vec<Value> {
        let texts = bytes.chunks_exact(self.size).map(self.show);
        texts.map(|text| text.parse().map_or(Value::String(text), Value::Number)).collect()
    }
}

impl PartialEq for Element {
    fn eq(&self, other: &Element) -> bool {
        self.name == other.name
    }
}
