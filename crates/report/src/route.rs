//! The ways by which a kernel came to a fault. One line of a shared function can be at fault for several.

use serde::{Deserialize, Serialize};

use crate::{Finding, Frame};

/// The calls that led to a fault, and the buffer that it is on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// As messages name it; empty if the fault is not on one. Baselines store this, so a name must keep its words.
    pub buffer: String,
    /// The user's own, innermost first.
    pub calls: Vec<Call>,
}

/// A line that calls a function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    #[serde(flatten)]
    pub frame: Frame,
    /// The code on that line. The device leaves this out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Finding {
    /// The routes of its sites, if it is on `buffer`.
    pub fn trace_routes(&self, buffer: &str) -> Vec<Route> {
        let route = |chain: &[Frame]| {
            let callers = chain.iter().filter(|frame| frame.is_users()).skip(1);
            let calls = callers.map(|frame| Call { frame: frame.clone(), source: None }).collect();
            Route { buffer: buffer.into(), calls }
        };
        self.sites.iter().map(|site| route(&site.chain)).collect()
    }

    /// Keeps those that are new.
    pub fn add_routes(&mut self, routes: impl IntoIterator<Item = Route>) {
        for route in routes {
            if !self.routes.iter().any(|known| known.buffer == route.buffer && known.has_calls_of(&route)) {
                self.routes.push(route);
            }
        }
    }
}

impl Route {
    pub fn has_calls_of(&self, other: &Route) -> bool {
        self.lines().eq(other.lines())
    }

    fn lines(&self) -> impl Iterator<Item = (&str, u32)> {
        self.calls.iter().map(|call| (call.frame.file.as_str(), call.frame.line))
    }
}
