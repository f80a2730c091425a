//! A small picture of a finding: a column for each lane, and a row for each set of lanes that has a part in it.

use crate::{Finding, Kind, Lanes, Site};

const MAX_SITES: usize = 6;
const RULER: &str = "0        8        16       24    31";

/// Empty if no run saw the finding.
pub fn diagram(finding: &Finding) -> Vec<String> {
    let switch = finding.witness.iter().filter_map(|witness| witness.switches.first());
    let sites = finding.sites.iter().take(MAX_SITES).map(|site| (site, ""));
    let sites = sites.chain(switch.map(|site| (site, ", in the witness")));
    let seen: Vec<(&Site, &Lanes, &str)> =
        sites.filter_map(|(site, when)| Some((site, site.lanes.as_deref()?, when))).collect();

    let mut rows = Vec::new();
    let mut before = None::<&Lanes>;
    for (site, lanes, when) in seen {
        if before.is_none_or(|before| (before.block, before.warp) != (lanes.block, lanes.warp)) {
            rows.push(format!("{RULER}  {}", lanes.warp_name()));
        }
        rows.push(format!("{}  {} at line {}{when}", set(lanes.mask, '#'), lanes.doing, site.frame.line));
        rows.extend(lanes.members.map(|mask| format!("{}  their mask, {mask:#010x}", set(mask, 'm'))));
        rows.extend(pointer(finding.kind, before, lanes));
        before = Some(lanes);
    }
    rows
}

/// Singles out the lanes that the finding gives as its example.
fn pointer(kind: Kind, before: Option<&Lanes>, lanes: &Lanes) -> Option<String> {
    let lane = lanes.lane;
    let (other, words) = match (kind, lanes.source, lanes.byte) {
        (_, Some(source), _) => (source, format!("lane {lane} reads from lane {source}, which is absent")),
        (Kind::LockstepRace, _, Some(byte)) => {
            let other = before?.lane;
            (other, format!("lanes {other} and {lane} both touch byte {byte}"))
        }
        (Kind::UninitializedRead, _, Some(byte)) => {
            (lane, format!("lane {lane}, reading at byte {byte}, gets what nothing wrote"))
        }
        (_, _, Some(byte)) => (lane, format!("lane {lane} touches byte {byte}")),
        _ => return None,
    };
    let [first, last] = [lane.min(other), lane.max(other)].map(|lane| lane as usize + lane as usize / 8);
    let mark = |column| match column {
        _ if column == first || column == last => '^',
        _ if first < column && column < last => '-',
        _ => ' ',
    };
    Some(format!("{}  {words}", (0..RULER.len()).map(mark).collect::<String>()))
}

fn set(mask: u32, mark: char) -> String {
    let eight = |first: u32| (first..first + 8).map(|lane| if mask >> lane & 1 != 0 { mark } else { '.' }).collect();
    let eights: [String; 4] = [0, 8, 16, 24].map(eight);
    eights.join(" ")
}
