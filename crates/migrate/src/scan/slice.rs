//! Which loaded values come to be used: a dynamic slice of one probe, lane by lane.
//!
//! nvcc hoists loads out of branches and widens them, so a read that races is no fault until its value is used. To use
//! a value is to store it, or to let it decide an address, a branch or a vote.

use machine::{Mask, Row, lanes};

/// How many links are followed back from a stored value.
const MAX_LINKS: usize = 64;

/// A word in each lane that was loaded, or computed from words that were. Each is later than all that it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(u32);

/// Whether a lane's value is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Never,
    /// On a side of a branch that other values in memory would have taken.
    Perhaps,
    Surely,
}

enum Route {
    /// These lanes take their own word.
    Own(Mask),
    /// These lanes take the words of the lanes in the row.
    Shuffled(Mask, Box<Row>),
}

struct Link {
    from: Node,
    to: Node,
    route: Route,
}

/// The nodes of one probe, and the links between them.
#[derive(Default)]
pub struct Slice {
    /// For each node, the lanes that perhaps use it, and those that surely do.
    users: Vec<[Mask; 2]>,
    /// In the order of the nodes that they lead to.
    links: Vec<Link>,
}

impl Slice {
    pub fn new_node(&mut self) -> Node {
        self.users.push([0; 2]);
        Node(self.users.len() as u32 - 1)
    }

    /// A node that comes from each of `parts`, in that part's lanes.
    pub fn derive(&mut self, parts: impl IntoIterator<Item = (Option<Node>, Mask)>) -> Option<Node> {
        let mut derived = None;
        for (from, lanes) in parts.into_iter().filter_map(|(node, lanes)| Some((node?, lanes))).filter(|it| it.1 != 0) {
            let to = *derived.get_or_insert_with(|| self.new_node());
            self.links.push(Link { from, to, route: Route::Own(lanes) });
        }
        derived
    }

    pub fn shuffle(&mut self, from: Node, lanes: Mask, sources: Row) -> Node {
        let to = self.new_node();
        self.links.push(Link { from, to, route: Route::Shuffled(lanes, sources.into()) });
        to
    }

    pub fn record(&mut self, node: Option<Node>, lanes: Mask, how: Use) {
        if let Some(Node(index)) = node {
            self.users[index as usize][usize::from(how == Use::Surely)] |= lanes;
        }
    }

    /// The loaded words that `node` was computed from in its own lanes, as far as they are near.
    pub fn sources(&self, node: Node) -> Vec<Node> {
        let mut sources = Vec::new();
        let mut waiting = vec![node];
        for _ in 0..MAX_LINKS {
            let Some(node) = waiting.pop() else { break };
            let links = &self.links[self.links.partition_point(|link| link.to < node)..];
            let links = &links[..links.partition_point(|link| link.to == node)];
            match links {
                [] | [Link { route: Route::Shuffled(..), .. }] => sources.push(node),
                _ => waiting.extend(links.iter().map(|link| link.from)),
            }
        }
        sources
    }

    /// Once the probe has ended, hands each use back to all that the value came from.
    pub fn finish(&mut self) {
        for Link { from, to, route } in std::mem::take(&mut self.links).into_iter().rev() {
            for (degree, users) in self.users[to.0 as usize].into_iter().enumerate() {
                self.users[from.0 as usize][degree] |= match &route {
                    Route::Own(takers) => users & takers,
                    Route::Shuffled(takers, sources) => {
                        lanes(users & takers).fold(0, |all, lane| all | 1 << sources[lane])
                    }
                };
            }
        }
    }

    pub fn use_of(&self, node: Node, lane: usize) -> Use {
        match self.users[node.0 as usize].map(|users| users >> lane & 1 == 1) {
            [_, true] => Use::Surely,
            [true, _] => Use::Perhaps,
            _ => Use::Never,
        }
    }
}
