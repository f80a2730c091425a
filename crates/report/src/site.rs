//! Places in the user's source.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// A source line, in one function of an inline or call chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub file: String,
    pub line: u32,
    /// Counted in bytes from 1; 0 if unknown.
    pub column: u32,
    pub function: String,
}

/// A position in the source that a finding points at, and what happened there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The innermost frame in the user's own code. Without line information it is a line of PTX.
    #[serde(flatten)]
    pub frame: Frame,
    /// What happened here, such as "lane 3 writes `part[3]`".
    pub label: String,
    /// Every frame, innermost first, the toolkit's included.
    pub chain: Vec<Frame>,
    /// The PTX instruction, for when the source cannot be shown.
    pub instruction: String,
    /// The code on its line, less comments, by which a baseline knows it. The device leaves this out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Who was seen here first, if a run saw it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lanes: Option<Box<Lanes>>,
    /// It is no side of the fault, but the host's line that launched the kernel.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_launch: bool,
}

/// The lanes of one warp that a site is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lanes {
    pub block: [u32; 3],
    pub warp: u32,
    pub mask: u32,
    /// A verb in the plural, such as "write".
    pub doing: Cow<'static, str>,
    /// The one of them that stands for the rest.
    pub lane: u32,
    /// The byte that it touches, counted from the start of the variable or the allocation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub byte: Option<u32>,
    /// The member mask that it gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub members: Option<u32>,
    /// The absent lane that it reads from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<u32>,
}

impl Lanes {
    pub fn warp_name(&self) -> String {
        match self.block {
            [x, 0, 0] => format!("warp {} of block {x}", self.warp),
            [x, y, z] => format!("warp {} of block ({x}, {y}, {z})", self.warp),
        }
    }
}

impl Site {
    /// Picks the frame to point at from `chain`, which is innermost first.
    pub fn new(chain: Vec<Frame>, instruction: String, label: String) -> Site {
        let frame = chain.iter().find(|frame| frame.is_users()).or(chain.first()).cloned().unwrap_or_default();
        Site { frame, label, chain, instruction, source: None, lanes: None, is_launch: false }
    }

    pub fn by(self, lanes: Lanes) -> Site {
        Site { lanes: Some(lanes.into()), ..self }
    }

    pub fn same_line(&self, other: &Site) -> bool {
        self.frame.line == other.frame.line && self.frame.file == other.frame.file
    }
}

impl Frame {
    /// False for the toolkit's and the system's headers, and for Python's clients of CUDA and what they generate. Only
    /// the path can tell: a prebuilt program may come from a machine whose toolkit is not here.
    pub fn is_users(&self) -> bool {
        let folders: Vec<&str> = self.file.split('/').collect();
        let in_toolkit = folders.windows(3).any(|window| {
            matches!(
                window,
                [_, "x86_64-linux" | "sbsa-linux" | "aarch64-linux", ..] | ["bin", "..", _] | ["nvidia", _, "include"]
            )
        });
        // Some of the toolkit's functions have no line table, and then their frames are lines of the program's PTX.
        let is_embedded = self.file.starts_with("embedded.") && self.file.ends_with(".ptx");
        let is_clients = python_client_of(&self.file).is_some() || folders.contains(&"python-builds");
        let is_systems = self.file.starts_with("/usr/include/") || self.file.starts_with("/usr/lib/");
        !(in_toolkit || is_embedded || is_clients || is_systems)
    }
}

/// The client of CUDA that an installed Python file or library belongs to.
pub fn python_client_of(path: &str) -> Option<&str> {
    const CLIENTS: [&str; 8] = ["cupy", "cupy_backends", "cupyx", "numba", "numba_cuda", "pycuda", "torch", "triton"];
    let (_, installed) = path.rsplit_once("/site-packages/").or_else(|| path.rsplit_once("/dist-packages/"))?;
    installed.split('/').next().filter(|package| CLIENTS.contains(package))
}
