// Puts the page together, and moves through it by keys and clicks.

const data = JSON.parse(byId("data").textContent);
const sources = new Map(data.sources.map(({ file, lines }) => [file, lines]));
const state = { entry: 0, timelines: [], track: 0, step: 0, format: 0, source: null };

const LESSON = `Time goes down, and each column is a lane. A thin row only computes; a tall one touches memory, splits
  the warp, or makes lanes meet. Press \`n\` for the next of those, and read what it means below the timeline.`;
const SHUFFLE_LESSON = `A mask, drawn as a bracket, says who takes part: each lane that it names waits for the others. A width,
  drawn as upright dashes, cuts the warp into segments that count their lanes from 0. Arrows lead from a source to its readers.`;
const NO_TIMELINE = `There is no timeline here. That takes a launch that ended and could be replayed, which one that calls
  \`malloc\` cannot, and room on this page. If there are many findings, \`--only\` makes room.`;
const HEADINGS = ["witness", "help", "note", "no witness", "more"];

const tagOf = ({ severity, tag }) => html("span", { class: `tag ${severity ?? ""}` }, severity && tag !== "difference" ? `${severity}[${tag}]` : tag);

function paragraph([heading, text]) {
  const [advice, ...code] = text.split("\n");
  const body = heading === "help" ? [prose(advice), code.length > 0 && html("pre", {}, code.join("\n"))] : prose(text);
  return [html("dt", {}, heading), html("dd", {}, body)];
}

function comparisonTable([[names, ...rows], key]) {
  const row = ([title, ...cells]) => html("tr", {}, html("th", {}, prose(title)), cells.map((cell) => html("td", {}, cell)));
  const head = html("thead", {}, html("tr", {}, names.map((name) => html("th", {}, name))));
  return html("div", { class: "table" }, html("table", {}, head, html("tbody", {}, rows.map(row))), html("p", { class: "faint" }, key));
}

function showCard(entry) {
  const site = ({ file, line, label }, index) =>
    html("button", { click: () => goToSite(index) }, badge(index), html("span", {}, html("b", {}, `${baseName(file)}:${line} `), prose(label)));
  const isFinding = entry.severity && entry.tag !== "difference";
  const paragraphs = [...entry.paragraphs, ...(isFinding ? [["more", `\`warpcheck explain ${entry.tag}\``]] : [])];
  paragraphs.sort(([one], [other]) => HEADINGS.indexOf(one) - HEADINGS.indexOf(other));
  const shuffles = state.timelines.some(({ track }) => track.steps.some((step) => step.action?.route));
  replace("card",
    entry.title && html("h2", {}, tagOf(entry), prose(entry.title)),
    data.table && comparisonTable(data.table),
    entry.sites.map(site),
    entry.tag === "kernel" && [html("p", {}, prose(LESSON)), shuffles && html("p", {}, SHUFFLE_LESSON)],
    html("dl", {}, paragraphs.map(paragraph)),
    data.remarks.slice(data.verdict ? 1 : 0).map((remark) => (remark.trim().includes("\n") ? html("pre", {}, remark) : html("p", { class: "faint" }, prose(remark)))),
  ).scrollTop = 0;
}

/** A mark numbers the sites that its launch knew of. The entry may have merged those with others, so it becomes `side`. */
function renumbered(step, recording, { sites }) {
  const { file, line } = recording.code[step.statement].lines[0];
  const isHere = (site) => site?.file === file && site.line === line;
  const siteOf = (side) => (side === null || isHere(sites[side]) ? side : sites.some(isHere) ? sites.findIndex(isHere) : null);
  return { ...step, marks: step.marks?.map((mark) => ({ ...mark, side: mark.site, site: siteOf(mark.site) })) };
}

/** The run that the others are held against, then those that end otherwise. */
const inOrder = ([usual, ...others]) => [usual, ...others.sort((one, other) => !one.ending - !other.ending)];

function openEntry(index) {
  const entry = data.entries[index] ?? { sites: [], paragraphs: [], recordings: [] };
  const recordings = entry.recordings.map((at) => data.recordings[at]);
  const tracks = recordings.flatMap((recording) => inOrder(recording.tracks).map((track) => ({
    ...track,
    recording,
    title: recordings.length > 1 ? `${track.title}, in ${recording.kernel}` : track.title,
    steps: track.steps.map((step) => renumbered(step, recording, entry)),
  })));
  state.entry = index;
  state.source = new SourcePane(sources, entry, tracks, goToLine);
  state.timelines = tracks.map((track, at) => new Timeline(track, entry, (step) => choose(at, step)));
  byId("entries").querySelector("[aria-current]")?.removeAttribute("aria-current");
  byId("entries").children[index]?.setAttribute("aria-current", "true");
  byId("entries").children[index]?.scrollIntoView({ block: "nearest" });
  showCard(entry);

  const hasSteps = tracks.some((track) => track.steps.length > 0);
  byId("inspector").hidden = byId("legend").hidden = !hasSteps;
  if (!hasSteps) {
    state.timelines = [];
    const why = entry.severity && (entry.sites.length === 0 || entry.tag === "api-error") ? "This is about no one step of a kernel, so it has no timeline." : NO_TIMELINE;
    const empty = html("div", { class: "empty" }, html("p", {}, prose(why)), html("pre", {}, entry.diagram));
    replace("tracks", entry.streams ? streamDiagram(entry.streams) : empty);
    return entry.sites.slice(0, 1).forEach((site) => state.source.show(site));
  }
  replace("tracks", state.timelines.map((timeline) => timeline.node));
  const starts = tracks.map(startOf);
  const failing = tracks.findIndex((track) => track.fails && track.steps.length > 0);
  const first = failing >= 0 ? failing : Math.max(tracks.findIndex((track, at) => at > 0 && track.steps.length > 0), tracks.findIndex((track) => track.steps.length > 0));
  choose(first, starts[first]);
  state.timelines.forEach((timeline, at) => timeline.reveal(starts[at], 0.22, true));
}

/** The first step that a finding names; or else where values or paths first differ; or else where lanes first meet. */
function startOf({ steps }) {
  const isSite = (step) => step.marks?.some((mark) => mark.site !== null);
  const differs = (step) => step.marks?.some((mark) => mark.lanes);
  const tests = [isSite, differs, (step) => step.marks, (step) => step.action?.kind === "collective", splits];
  return tests.map((test) => steps.findIndex(test)).find((index) => index >= 0) ?? 0;
}

/** The index of a step of another run that is at the same point as the chosen one; -1 if there is none. */
function twinIn(other) {
  const { track } = state.timelines[state.track];
  return other.steps.indexOf(twinsOf(track, track.steps[state.step], other).find(Boolean));
}

function choose(at, index) {
  const { track, node } = state.timelines[at];
  const step = track.steps[index];
  if (!step) return;
  Object.assign(state, { track: at, step: index });
  for (const timeline of state.timelines) {
    const shown = timeline.track === track ? index : twinIn(timeline.track);
    timeline.point(shown, timeline.track === track ? "here" : "twin");
    timeline.reveal(shown);
  }
  const [tracks, own] = [byId("tracks"), node].map((it) => it.getBoundingClientRect());
  byId("tracks").scrollLeft += Math.max(0, own.right - tracks.right) + Math.min(0, own.left - tracks.left);
  const other = state.timelines.map((it) => it.track).find((it) => it !== track && it.recording === track.recording);
  state.source.show(track.recording.code[step.statement].lines[0]);
  inspect(track, step, other, state.source, FORMATS[state.format]);
}

/** Goes to the nearest step in `direction` that passes `test`. With `wraps`, the search goes round. */
function seek(direction, test = () => true, wraps = false) {
  const timeline = state.timelines[state.track];
  const count = timeline?.rows.length ?? 0;
  for (let distance = 1; distance <= count; distance++) {
    const index = wraps ? (state.step + direction * distance + count) % count : state.step + direction * distance;
    if (timeline.rows[index] && test(timeline.track.steps[index], timeline.rows[index])) return choose(state.track, index), true;
  }
  return false;
}

function goToSite(site) {
  const isIt = (step) => step.marks?.some((mark) => mark.site === site);
  if (!seek(1, isIt, true)) {
    const at = state.timelines.findIndex(({ track }) => track.steps.some(isIt));
    const { file, line } = data.entries[state.entry].sites[site];
    if (at >= 0) choose(at, state.timelines[at].track.steps.findIndex(isIt));
    else if (!goToLine(file, line)) state.source.show({ file, line });
  }
}

function goToLine(file, line) {
  const lineOf = (step) => state.timelines[state.track].track.recording.code[step.statement].lines[0];
  const isThere = (step) => lineOf(step).file === file && lineOf(step).line === line;
  return seek(1, (step, row) => isThere(step) && row.isEvent, true) || seek(1, isThere, true);
}

function switchTrack() {
  const others = [...state.timelines.keys()].map((distance) => (state.track + 1 + distance) % state.timelines.length);
  const at = others.find((at) => state.timelines[at].rows.length > 0);
  const track = state.timelines[at]?.track;
  if (track) choose(at, twinIn(track) >= 0 ? twinIn(track) : startOf(track));
}

function switchFormat() {
  state.format = (state.format + 1) % FORMATS.length;
  if (state.timelines.length > 0) choose(state.track, state.step);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const isEvent = (_, row) => row.isEvent;
const turnTo = (index) => index in data.entries && openEntry(index);
const KEYS = {
  step: { "↑": () => seek(-1), "↓": () => seek(1) },
  event: { p: () => seek(-1, isEvent), n: () => seek(1, isEvent) },
  mark: { m: () => seek(1, (step) => step.marks, true) },
  "other run": { t: switchTrack },
  finding: { "[": () => turnTo(state.entry - 1), "]": () => turnTo(state.entry + 1) },
  hex: { x: switchFormat },
  theme: { d: switchTheme },
};
const SYNONYMS = { ArrowUp: "↑", ArrowLeft: "↑", k: "↑", ArrowDown: "↓", ArrowRight: "↓", j: "↓" };
const ACTIONS = Object.assign({
  Home: () => state.timelines.length > 0 && choose(state.track, 0),
  End: () => state.timelines.length > 0 && choose(state.track, state.timelines[state.track].rows.length - 1),
}, ...Object.values(KEYS));

document.addEventListener("keydown", (event) => {
  const action = ACTIONS[SYNONYMS[event.key] ?? event.key];
  // Some keyboards need AltGr for brackets, which shows as Control and Alt together.
  if (!action || event.metaKey || event.ctrlKey !== event.altKey) return;
  event.preventDefault();
  action();
});

const keyButton = (name) => ([key, click]) => html("button", { click, "aria-label": `${name}: ${key}` }, html("kbd", {}, key));
replace("controls", Object.entries(KEYS).map(([name, keys]) => html("span", {}, Object.entries(keys).map(keyButton(name)), name)));
replace("legend", legend());
replace("verdict", prose(data.verdict ? data.remarks[0] ?? data.verdict : "")).className = data.verdict ?? "";
replace("entries",
  data.entries.map((entry, index) => {
    const place = entry.sites.slice(0, 1).map(({ file, line }) => html("span", { class: "faint" }, `${baseName(file)}:${line} `));
    return html("button", { click: () => openEntry(index), title: entry.title }, tagOf(entry), place, prose(entry.title));
  }),
  data.entries_left_out > 0 && html("p", { class: "faint" }, prose(`and ${data.entries_left_out} more, which \`--json\` lists`)),
).hidden = data.entries.length < 2;
document.title = ["warpcheck", data.verdict].filter(Boolean).join(": ");
openEntry(0);
