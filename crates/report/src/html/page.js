// Puts the page together, and moves through it by keys and clicks.

const data = JSON.parse(byId("data").textContent);
const sources = new Map(data.sources.map(({ file, lines }) => [file, lines]));
/** `track` and `step` are the chosen ones, and `shown` the one or two tracks that are in view. */
const state = { entry: 0, timelines: [], shown: [], track: 0, step: 0, format: 0, source: null };

const NO_TIMELINE = `There is no timeline here. That takes a launch that ended and could be replayed, which one that calls
  \`malloc\` cannot, and room on this page. If there are many findings, \`--only\` makes room.`;
const NO_ENTRY = { sites: [], paragraphs: [], recordings: [], commands: [] };
/** In pixels: a timeline's scroll bar and border, and the widest timeline. */
const [TRACK_MARGIN, WIDEST_TRACK] = [13, 680];

/** A mark numbers the sites that its launch knew of. The entry may have merged those with others, so it becomes `side`. */
function renumbered(step, recording, { sites }) {
  const { file, line } = recording.code[step.statement].lines[0];
  const isHere = (site) => site?.file === file && site.line === line;
  const siteOf = (side) => (side === null || isHere(sites[side]) ? side : sites.some(isHere) ? sites.findIndex(isHere) : null);
  return { ...step, marks: step.marks?.map((mark) => ({ ...mark, side: mark.site, site: siteOf(mark.site) })) };
}

/** The run that the others are held against, then those that end otherwise, then those that only run otherwise. */
const inOrder = ([usual, ...others]) => [usual, ...others.sort((one, other) => !one.ending - !other.ending || (one.start === null) - (other.start === null))];

function tracksOf(entry) {
  const recordings = entry.recordings.map((at) => data.recordings[at]);
  const tracks = recordings.flatMap((recording) => inOrder(recording.tracks).map((track) => ({
    ...track,
    recording,
    title: recordings.length > 1 ? `${track.title}, in ${recording.kernel}` : track.title,
    steps: track.steps.map((step) => renumbered(step, recording, entry)),
  })));
  return tracks.filter((track) => track.steps.length > 0);
}

function openEntry(index) {
  const entry = data.entries[index] ?? NO_ENTRY;
  const tracks = tracksOf(entry);
  Object.assign(state, { entry: index, timelines: [], source: new SourcePane(sources, entry, tracks, goToLine, goToSite) });
  byId("entries").querySelector("[aria-current]")?.removeAttribute("aria-current");
  byId("entries").children[index]?.setAttribute("aria-current", "true");
  if (index in data.entries) reveal(byId("entries"), byId("entries").children[index]);
  showCard(data, entry, tracks, goToSite);

  replace("inspector").hidden = byId("legend").hidden = tracks.length === 0;
  replace("legend", legend(tracks.some(({ steps }) => steps.some((step) => step.in_flight))));
  byId("runs").hidden = tracks.length <= 2;
  if (tracks.length === 0) {
    const why = entry.severity && (entry.sites.length === 0 || entry.tag === "api-error") ? "This is about no one step of a kernel, so it has no timeline." : NO_TIMELINE;
    const empty = html("div", { class: "empty" }, html("p", {}, prose(why)), html("pre", {}, entry.diagram));
    replace("tracks", entry.streams ? streamDiagram(entry.streams, byId("tracks").clientWidth - 2 * 20 - TRACK_MARGIN) : empty);
    return entry.sites.slice(0, 1).forEach((site) => state.source.show(site));
  }
  const failing = [...tracks.keys()].filter((at) => tracks[at].fails);
  const first = failing[0] ?? Math.min(1, tracks.length - 1);
  const partner = entry.recordings.length > 1 && failing.length > 1 ? failing.at(-1) : first ? 0 : 1;
  state.shown = [partner, first].filter((at) => at in tracks);
  drawTracks(tracks);
  goToStart(first);
}

/** For the width that the window has now. */
function drawTracks(tracks) {
  replace("tracks");
  fitTimelines(Math.min(WIDEST_TRACK, byId("tracks").clientWidth / state.shown.length) - TRACK_MARGIN);
  state.timelines = tracks.map((track, at) => new Timeline(track, data.entries[state.entry], (step) => choose(at, step)));
  replace("tracks", state.timelines.map((timeline) => timeline.node));
  const tab = ({ title, fails, ending }, at) => html("button", { click: () => goToStart(at) }, title, (fails || ending) && " ≠");
  replace("runs", html("span", { class: "faint" }, "runs"), tracks.map(tab));
}

/** Where the run parts from another, if that is what it shows; or else at a site; or else where lanes first meet. */
function startOf({ steps, start }) {
  const isSite = (step) => step.marks?.some((mark) => mark.site !== null);
  const differs = (step) => step.marks?.some((mark) => mark.lanes);
  const tests = [(step) => step.number === start, isSite, differs, (step) => step.marks, (step) => step.action?.kind === "collective", splits];
  return tests.map((test) => steps.findIndex(test)).find((index) => index >= 0) ?? 0;
}

/** Each other run shows the same step at the same height, or, beside a fault, its own side of that. */
function goToStart(at) {
  choose(at, startOf(state.timelines[at].track));
  for (const timeline of state.timelines) {
    const twin = timeline.track.gist || state.timelines[at].track.fails ? -1 : twinIn(timeline.track);
    timeline.reveal(twin >= 0 ? twin : startOf(timeline.track), 0.25, true);
  }
}

/** The index of a step of another run that is at the same point as the chosen one; -1 if there is none. */
function twinIn(other) {
  const { track } = state.timelines[state.track];
  return other.steps.indexOf(twinsOf(track, track.steps[state.step], other).find(Boolean));
}

function choose(at, index) {
  const { track } = state.timelines[at];
  const step = track.steps[index];
  if (!step) return;
  if (!state.shown.includes(at)) state.shown[1] = at;
  Object.assign(state, { track: at, step: index });
  state.timelines.forEach((timeline, at) => {
    timeline.node.hidden = !state.shown.includes(at);
    byId("runs").children[at + 1].setAttribute("aria-pressed", !timeline.node.hidden);
  });
  const other = state.shown.map((at) => state.timelines[at].track).find((it) => it !== track && it.recording === track.recording);
  state.source.show(track.recording.code[step.statement].lines[0]);
  inspect(track, step, other, state.source, FORMATS[state.format]);
  for (const timeline of state.timelines) {
    const shown = timeline.track === track ? index : twinIn(timeline.track);
    timeline.point(shown, timeline.track === track ? "here" : "twin");
    timeline.reveal(shown);
  }
}

/** Goes to the nearest step in `direction` that passes `test`. With `wraps`, the search goes round. */
function seek(direction, test = () => true, wraps = false) {
  const timeline = state.timelines[state.track];
  const count = timeline?.rows.length ?? 0;
  for (let distance = 1; distance <= count; distance++) {
    const index = wraps ? (state.step + direction * distance + count) % count : state.step + direction * distance;
    if (timeline.rows[index] && test(timeline.track.steps[index], timeline.rows[index], timeline.track)) return choose(state.track, index), true;
  }
  return false;
}

/** Goes to the next step that passes `test`, in the chosen run or else in another. */
function seekAnywhere(test) {
  const indexIn = ({ track, rows }) => track.steps.findIndex((step, index) => test(step, rows[index], track));
  const at = state.timelines.findIndex((timeline) => indexIn(timeline) >= 0);
  if (at >= 0 && !seek(1, test, true)) choose(at, indexIn(state.timelines[at]));
  return at >= 0;
}

function goToSite(site) {
  const { file, line } = data.entries[state.entry].sites[site];
  if (!seekAnywhere((step) => step.marks?.some((mark) => mark.site === site)) && !goToLine(file, line)) state.source.show({ file, line });
}

function goToLine(file, line) {
  const isThere = (step, _, { recording }) => recording.code[step.statement].lines.slice(0, 1).some((it) => it.file === file && it.line === line);
  return seekAnywhere((step, row, track) => row.isEvent && isThere(step, row, track)) || seekAnywhere(isThere);
}

function switchTrack() {
  const at = (state.track + 1) % state.timelines.length;
  const track = state.timelines[at]?.track;
  if (track) choose(at, twinIn(track) >= 0 ? twinIn(track) : startOf(track));
}

function switchFormat(by = 1) {
  state.format = (state.format + by) % FORMATS.length;
  byId("format").textContent = FORMATS[state.format];
  if (state.timelines.length > 0) choose(state.track, state.step);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const isEvent = (_, row) => row.isEvent;

/** The address names the open entry, so that a reload or a copy of it leads back here. */
function turnTo(index) {
  if (!(index in data.entries)) return;
  history.replaceState(null, "", `#${data.entries[index].id}`);
  openEntry(index);
}

const linkedEntry = () => Math.max(0, data.entries.findIndex(({ id }) => `#${id}` === location.hash));

const KEYS = {
  step: { "↑": () => seek(-1), "↓": () => seek(1) },
  event: { p: () => seek(-1, isEvent), n: () => seek(1, isEvent) },
  mark: { m: () => seek(1, (step) => step.marks, true) },
  "other run": { t: switchTrack },
  finding: { "[": () => turnTo(state.entry - 1), "]": () => turnTo(state.entry + 1) },
  values: { x: () => switchFormat() },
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

window.addEventListener("hashchange", () => linkedEntry() !== state.entry && openEntry(linkedEntry()));

window.addEventListener("resize", () => {
  if (state.timelines.length === 0) return openEntry(state.entry);
  drawTracks(state.timelines.map((timeline) => timeline.track));
  replace("inspector");
  choose(state.track, state.step);
});

const keyButton = (name) => ([key, click]) => html("button", { click, "aria-label": `${name}: ${key}` }, html("kbd", {}, key));
const control = ([name, keys]) => html("span", {}, Object.entries(keys).map(keyButton(name)), name, name === "values" && [": ", html("b", { id: "format" })]);
replace("controls", Object.entries(KEYS).map(control));
switchFormat(0);
showComparison(data);
replace("verdict", prose(data.verdict ? data.remarks[0] ?? data.verdict : "")).className = data.verdict ?? "";
replace("entries",
  data.entries.map((entry, index) => {
    const place = entry.sites.slice(0, 1).map(({ file, line }) => html("span", { class: "faint" }, `${baseName(file)}:${line} `));
    return html("a", { href: `#${entry.id}`, click: () => openEntry(index), title: entry.title }, tagOf(entry), place, prose(entry.title));
  }),
  data.entries_left_out > 0 && html("p", { class: "faint" }, prose(`and ${data.entries_left_out} more, which \`--json\` lists`)),
).hidden = data.entries.length < 2;
document.title = ["warpcheck", data.verdict].filter(Boolean).join(": ");
openEntry(linkedEntry());
