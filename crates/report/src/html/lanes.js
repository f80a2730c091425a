// Masks, rows of values, and the making of elements. Strings become text nodes, and never markup.

const LANES = Array.from({ length: 32 }, (_, lane) => lane);
const ALL = 0xffffffff;

const has = (mask, lane) => ((mask >>> lane) & 1) === 1;
const lanesOf = (mask) => LANES.filter((lane) => has(mask, lane));
const maskOf = (lanes) => lanes.reduce((mask, lane) => mask | (1 << lane), 0) >>> 0;
const hex = (mask) => "0x" + (mask >>> 0).toString(16).padStart(8, "0");
const distinct = (items) => [...new Set(items)];

/** The first and the last lane of each unbroken run. */
function runsOf(mask) {
  const lasts = lanesOf(mask & ~(mask >>> 1));
  return lanesOf(mask & ~(mask << 1)).map((first, index) => [first, lasts[index]]);
}

function laneList(mask) {
  const special = { 0: "no lane", [0x55555555]: "the even lanes", [0xaaaaaaaa]: "the odd lanes" }[mask >>> 0];
  const runs = runsOf(mask).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return special ?? `${lanesOf(mask).length === 1 ? "lane" : "lanes"} ${runs.join(", ")}`;
}

/** The lanes, and the form of a verb that agrees with them. */
const lanesThat = (mask, many, one = many + "s") => `${laneList(mask)} ${lanesOf(mask).length > 1 ? many : one}`;

/** A BigInt for each lane, or undefined where the recording has none. */
function rowOf(recording, index) {
  const text = recording.rows[index];
  const number = (digits) => (digits ? BigInt("0x" + digits) : undefined);
  if (text.includes("+")) {
    const [first, stride] = text.split("+").map(number);
    return LANES.map((lane) => BigInt.asUintN(64, first + stride * BigInt(lane)));
  }
  const cells = text.split(",");
  return LANES.map((lane) => number(cells[lane]));
}

/** The lanes that carry a step out. */
const doersOf = (step) => (step.lanes & ~(step.guarded ?? 0)) >>> 0;

/** The live lanes that do not run, by why. */
function idleLanes({ live, lanes, held = 0, rejoining = 0, blocked = 0 }) {
  return { turn: live & ~(lanes | held | rejoining | blocked), rejoining, blocked, held };
}

/** For a collective, each lane's member mask, and the lanes that it meets. */
function meetingOf(recording, step) {
  const { members, route } = step.action;
  const masks = members === null ? null : rowOf(recording, members).map((mask) => Number(mask ?? 0));
  const peers = (lane) => (masks ? masks[lane] & step.live : step.lanes);
  const sources = route && rowOf(recording, route.sources).map(Number);
  const doers = lanesOf(doersOf(step));
  return {
    masks: masks ? distinct(doers.map((lane) => masks[lane])) : [],
    outsiders: maskOf(doers.filter((lane) => masks && !has(masks[lane], lane))),
    awaited: doers.reduce((all, lane) => all | peers(lane), 0) & ~(step.lanes | (step.blocked ?? 0)),
    readAbsent: maskOf(doers.filter((lane) => sources && sources[lane] !== lane && !has(peers(lane), sources[lane]))),
    sources,
  };
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const byId = (id) => document.getElementById(id);
const html = (name, attributes = {}, ...children) => fill(document.createElement(name), attributes, children);
const svg = (name, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
const replace = (id, ...children) => (byId(id).replaceChildren(), fill(byId(id), {}, children));

/** Words, with what stands between backticks as code. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

/** Scrolls `pane` alone, and only if `node` is near or past its edge; then to `place`, from 0 at the top to 1. */
function reveal(pane, node, place = 0.4, always = false) {
  const [outer, inner] = [pane, node].map((it) => it.getBoundingClientRect());
  const margin = Math.min(40, outer.height / 5);
  if (always || inner.top < outer.top + margin || inner.bottom > outer.bottom - margin) {
    pane.scrollTop += inner.top - outer.top - outer.height * place;
  }
}
