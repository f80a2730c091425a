// One run as a picture: a column for each lane, and a row for each step, with time going down.

const [GUTTER, LABELS] = [34, 112];
const [THIN, TALL, BRACKET, ARROWS, BAND, TEXT_LINE] = [4, 14, 10, 30, 18, 13];
/** In pixels. Pictures are drawn to fit and never scaled, so text keeps its size. */
let [CELL, RIGHT, WIDTH] = [10, 0, 0];

function fitTimelines(width) {
  CELL = Math.min(14, Math.max(7, (width - GUTTER - LABELS) / 32));
  RIGHT = GUTTER + 32 * CELL;
  WIDTH = Math.max(width, RIGHT + LABELS);
}

const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font: "11px system-ui, sans-serif" });
const left = (lane) => GUTTER + lane * CELL;
const middle = (lane) => left(lane) + CELL / 2;

/** Strokes of one style become one path, so that a picture has few elements. */
class Drawing {
  constructor() {
    this.paths = new Map();
    this.under = [];
    this.over = [];
  }

  add(style, path) {
    this.paths.set(style, (this.paths.get(style) ?? "") + path);
  }

  cells(style, mask, y, height) {
    for (const lane of lanesOf(mask)) this.add(style, `M${left(lane) + 0.5} ${y + 0.5}h${CELL - 1}v${height - 1}h${1 - CELL}z`);
  }

  letters(letter, mask, y) {
    const lanes = lanesOf(mask);
    const x = lanes.map((lane) => middle(lane) - 3).join(" ");
    this.over.push(letter && svg("text", { class: "letters", x, y: y + TALL - 3.5 }, letter.repeat(lanes.length)));
  }

  text(style, x, y, words, anchor) {
    this.over.push(svg("text", { class: style, x, y, "text-anchor": anchor }, words));
  }

  /** Each reason for not running has a line of its own shape. */
  idle(states, y, height) {
    const stroke = (x) => `M${x} ${y}v${height}`;
    const hatch = (x) => Array.from({ length: Math.ceil(height / THIN) }, (_, row) => `M${x - 2.5} ${y + row * THIN + 3}l5 -3`).join("");
    const shapes = { turn: stroke, rejoining: stroke, blocked: (x) => stroke(x - 1.5) + stroke(x + 1.5), held: hatch };
    for (const [state, mask] of Object.entries(states)) lanesOf(mask).forEach((lane) => this.add(state, shapes[state](middle(lane))));
  }

  /** A bar beside the lanes for each kind of work that is in flight. */
  flights({ copies, products }, x, y, height) {
    if (copies) this.add("copying", `M${x + 1.5} ${y}v${height}`);
    if (products) this.add("multiplying", `M${x + 4} ${y}v${height}`);
  }

  bracket(mask, y) {
    for (const [first, last] of runsOf(mask)) this.add("bracket", `M${left(first) + 1} ${y + 4}v-4H${left(last + 1) - 1}v4`);
  }

  /** It leaves and arrives upright, so its head points straight up or down. */
  arrow(style, [x1, y1], [x2, y2], size = 2.5) {
    const [back, bend] = [Math.sign(y1 - y2) * size * 2, Math.min(40, Math.abs(y2 - y1) * 0.3) * Math.sign(y2 - y1)];
    this.add(style, `M${x1} ${y1}C${x1} ${y1 + bend} ${x2} ${y2 + back - bend} ${x2} ${y2 + back}`);
    return `M${x2} ${y2}l${-size} ${back}h${2 * size}z`;
  }

  finish(viewBox, attributes = {}) {
    const paths = [...this.paths].map(([style, d]) => svg("path", { class: style, d }));
    return svg("svg", { viewBox, ...attributes }, this.under, paths, this.over);
  }
}

/** Lines of at most `room` pixels. A word that is longer is broken. */
function wrapped(text, room) {
  const fits = (line) => pen.measureText(line).width <= room;
  const lines = [""];
  for (const word of text.replaceAll("`", "").split(" ")) {
    if (lines.at(-1) && !fits(lines.at(-1) + word)) lines.push("");
    for (const letter of word) {
      if (!fits(lines.at(-1) + letter)) lines.push("");
      lines[lines.length - 1] += letter;
    }
    lines[lines.length - 1] += " ";
  }
  return lines;
}

class Timeline {
  /** `choose` is told of a click on a step. */
  constructor(track, entry, choose) {
    Object.assign(this, { track, entry, choose, drawing: new Drawing(), y: 2, rows: [], notes: [] });
    track.steps.forEach((step, index) => this.addStep(step, index));
    if (track.goes_on) this.addBand("⋮  the warps go on", "faint");
    track.steps.forEach((step, index) => step.action?.route && this.addRoutes(step, index));
    const link = this.link();

    const grid = [8, 16, 24].map((lane) => `M${left(lane)} 0V${this.y}`).join("");
    this.drawing.under.unshift(svg("path", { class: "grid", d: grid }));
    this.drawing.over.push(link, this.notes);
    const picture = this.drawing.finish(`0 0 ${WIDTH} ${this.y + 4}`, { width: WIDTH, role: "img", "aria-label": `The lanes under ${track.title}` });
    this.pane = html("div", { class: "rows" }, ruler(), picture, track.ending && html("p", { class: "ending" }, prose(capital(track.ending))));
    const outcome = track.fails ? "✕ shows the fault" : track.recording.topic.about === "comparison" && track.ending && "≠ ends otherwise";
    const heading = html("h3", {}, track.title, outcome && html("em", {}, outcome), " ", html("code", {}, track.options));
    const gist = track.gist && html("p", { class: "gist" }, prose(capital(track.gist)));
    this.node = html("div", { class: "track" }, html("div", { class: "heading" }, heading, gist), this.pane);
  }

  addBand(words, style) {
    this.drawing.under.push(svg("rect", { class: "band", y: this.y + 1, width: WIDTH, height: BAND - 2 }));
    this.drawing.text(style, GUTTER, this.y + BAND - 5.5, words);
    this.y += BAND;
  }

  /** A click on it chooses the step with this `index`. */
  addNote(words, site, index) {
    const [lines, isSite] = [wrapped(words, WIDTH - GUTTER - 16), site !== null];
    const [height, click] = [lines.length * TEXT_LINE + 5, () => this.choose(index)];
    this.drawing.over.push(svg("rect", { class: isSite ? "wash goes" : "band goes", click, x: GUTTER, y: this.y + 1, width: WIDTH - GUTTER - 4, height: height - 1, rx: 3 }));
    const style = isSite ? "note site" : "note";
    this.notes.push(lines.map((line, row) => svg("text", { class: style, x: GUTTER + 6, y: this.y + TEXT_LINE * (row + 1) }, line)));
    if (isSite) {
      this.drawing.over.push(svg("circle", { class: "bad goes", click, cx: GUTTER - 11, cy: this.y + 9.5, r: 7.5 }));
      this.drawing.text("letters", GUTTER - 11, this.y + 13, site + 1, "middle");
    }
    this.y += height + 2;
  }

  /** Says what has happened since the step before, and returns whether lanes have rejoined. */
  addPrelude(step, before, index) {
    const skipped = step.number - (before ? before.number + 1 : 0);
    if (skipped) this.addBand(`⋮  ${skipped.toLocaleString("en")} step${skipped > 1 ? "s" : ""} left out`, "faint");
    if (skipped || !before) this.company = this.track.recording.warps.map(() => LANES.map(() => ALL));
    if (step.warp !== before?.warp) this.addBand(this.track.recording.warps[step.warp], "strong");
    else if (!skipped) {
      const [was, is] = [before.held ?? 0, step.held ?? 0];
      if (is & ~was) this.addNote(`the schedule holds ${laneList(is & ~was)} back`, null, index);
      if (was & ~is) this.addNote(`the schedule lets ${laneList(was & ~is)} go on`, null, index);
    }
    const company = this.company[step.warp];
    const rejoins = lanesOf(step.lanes).some((lane) => step.lanes & ~company[lane]);
    lanesOf(step.lanes).forEach((lane) => (company[lane] = step.lanes));
    return rejoins;
  }

  addStep(step, index) {
    const { drawing, track: { recording, steps } } = this;
    const rejoins = this.addPrelude(step, steps[index - 1], index);
    const [look, top, doers] = [lookOf(recording, step), this.y, doersOf(step)];
    const masks = step.action?.kind === "collective" ? meetingOf(recording, step).masks : [];
    if (rejoins) {
      drawing.add("rejoining", runsOf(step.lanes).map(([first, last]) => `M${middle(first)} ${top + 6}H${middle(last)}`).join(""));
      lanesOf(step.lanes).forEach((lane) => drawing.add("rejoining", `M${middle(lane)} ${top}v12`));
      drawing.text("faint", RIGHT + 6, top + 9.5, "rejoin");
      this.y += 12;
    }
    const labelled = this.y;
    if (step.action?.kind === "collective") {
      masks.forEach((mask) => drawing.bracket(mask, this.y + 5));
      this.y += BRACKET;
    }

    const [y, height] = [this.y, look || step.marks ? TALL : THIN];
    const bad = step.action?.bad ?? 0;
    drawing.cells(look?.style ?? "compute", doers & ~bad, y, height);
    drawing.cells("bad", bad, y, height);
    drawing.cells("guarded", step.guarded ?? 0, y, height);
    drawing.letters(look?.letter, (look?.lettered ?? doers) & ~bad, y);
    drawing.letters(bad ? "!" : "", bad, y);
    this.y += height;
    if (step.action?.route) {
      drawing.cells("meet", doers, this.y + ARROWS, THIN);
      this.y += ARROWS + THIN + 3;
    }
    const labels = (look?.labels ?? []).flatMap((label, at) => wrapped(label, WIDTH - RIGHT - 7).map((line) => [at ? "faint" : "", line]));
    labels.forEach(([style, line], row) => drawing.text(style, RIGHT + 6, labelled + 11 + row * (TEXT_LINE - 1), line));
    this.y = Math.max(this.y, labelled + labels.length * (TEXT_LINE - 1));
    drawing.idle(idleLanes(step), top, this.y - top);
    drawing.flights(step.in_flight ?? {}, RIGHT, top, this.y - top);
    if (height === TALL) drawing.text("faint", GUTTER - 4, y + 10.5, recording.code[step.statement].lines[0].line, "end");

    const hit = svg("rect", { class: "hit", x: 1, y: labelled, width: WIDTH - 2, height: this.y - labelled, click: () => this.choose(index) });
    drawing.under.push(hit);
    this.rows.push({ hit, y, isEvent: height === TALL || rejoins });
    for (const { label, lanes, site } of step.marks ?? []) {
      const outline = ([first, last]) => `M${left(first) - 0.5} ${y - 0.5}H${left(last + 1) + 0.5}v${TALL + 1}H${left(first) - 0.5}z`;
      drawing.over.push(svg("path", { class: "outline", d: runsOf(lanes).map(outline).join("") }));
      this.addNote(label, site, index);
    }
  }

  /** An arrow to each lane from the one that it reads, which may have come by another instruction. */
  addRoutes(step, index) {
    const { drawing, rows, track: { recording, steps } } = this;
    const { sources, readAbsent } = meetingOf(recording, step);
    const { clamped, width } = step.action.route;
    const [top, bottom] = [rows[index].y + TALL, rows[index].y + TALL + ARROWS];
    for (const lane of lanesOf(doersOf(step))) {
      const [source, to] = [sources[lane], [middle(lane), bottom]];
      if (has(clamped, lane)) {
        drawing.add("own", `M${middle(lane)} ${top}V${bottom}`);
      } else if (has(readAbsent, lane)) {
        drawing.add("bad", drawing.arrow("absent", [middle(source), top], to));
        drawing.add("cross", `M${middle(source) - 3} ${top - 9}l6 6m0 -6l-6 6`);
      } else {
        const gives = (other) => other.warp === step.warp && other.action?.route && has(other.lanes, source);
        const giver = has(step.blocked ?? 0, source) ? steps.findLastIndex((other, at) => at < index && gives(other))
          : steps.findIndex((other, at) => at >= index && gives(other));
        if (giver >= 0) drawing.add("head", drawing.arrow("arrow", [middle(source), rows[giver].y + (giver > index ? 0 : TALL)], to));
      }
    }
    for (let lane = width; lane < 32 && 32 % width === 0; lane += width) drawing.add("segment", `M${left(lane)} ${top - TALL}V${bottom + THIN}`);
  }

  /** The arrow between the two sides of a race, or from an undefined value to its use. */
  link() {
    const end = (side) => {
      const index = this.track.steps.findIndex((step) => step.marks?.some((mark) => mark.side === side));
      const { lanes, site, lane } = this.track.steps[index]?.marks.find((mark) => mark.side === side) ?? {};
      const example = lane ?? this.entry.sites[site]?.lane;
      return index >= 0 && { index, x: middle(example != null && has(lanes, example) ? example : lanesOf(lanes)[0]), y: this.rows[index].y };
    };
    const [from, to] = [end(0), end(1)].sort((one, other) => one.index - other.index);
    if (!/-race$|-read$/.test(this.entry.tag) || !from || !to) return null;
    const drawing = new Drawing();
    const head = from.index === to.index ? "" : drawing.arrow("link", [from.x, from.y + TALL], [to.x, to.y], 4);
    const d = drawing.paths.get("link") ?? `M${from.x} ${from.y}C${from.x} ${from.y - 16} ${to.x} ${to.y - 16} ${to.x} ${to.y}`;
    const dots = [from, to].map(({ x, y }) => svg("rect", { class: "link", fill: "none", x: x - CELL / 2, y: y - 1, width: CELL, height: TALL + 2, rx: 2 }));
    return [svg("path", { class: "halo", d }), svg("path", { class: "link between", d }), svg("path", { class: "bad", d: head }), dots];
  }

  /** `style` is "here" for the chosen step, or "twin" for the same statement in another run. */
  point(index, style) {
    this.pane.querySelector(".here, .twin")?.setAttribute("class", "hit");
    this.node.classList.toggle("chosen", style === "here");
    this.rows[index]?.hit.classList.add(style);
  }

  reveal(index, ...how) {
    if (this.rows[index]) reveal(this.pane, this.rows[index].hit, ...how);
  }
}

function ruler() {
  const drawing = new Drawing();
  drawing.text("faint", GUTTER - 4, 11, "line", "end");
  for (const lane of [0, 4, 8, 12, 16, 20, 24, 28, 31]) drawing.text("faint", middle(lane), 11, lane, "middle");
  drawing.text("faint", RIGHT + 6, 11, "← lane");
  return drawing.finish(`0 0 ${WIDTH} 15`, { class: "ruler", width: WIDTH });
}

function legend(hasFlights) {
  const flight = (work) => (drawing) => drawing.flights(work, middle(0) - 3, 0, TALL);
  const cell = (style, letter) => (drawing) => (drawing.cells(style, 1, 0, TALL), drawing.letters(letter, 1, 0));
  const idle = (state) => (drawing) => drawing.idle({ [state]: 1 }, 0, TALL);
  const samples = {
    computes: (drawing) => [1, 5, 9].forEach((y) => drawing.cells("compute", 1, y, THIN)),
    reads: cell("read", "R"),
    writes: cell("write", "W"),
    atomic: cell("atomic", "A"),
    "guard false": cell("guarded", ""),
    "waits its turn": idle("turn"),
    "waits to rejoin": idle("rejoining"),
    "waits for a mask or barrier": idle("blocked"),
    "held back": idle("held"),
    "named by the mask": (drawing) => drawing.bracket(1, 5),
    "reads an absent lane": (drawing) => drawing.add("cross", `M${middle(0) - 3} 4l6 6m0 -6l-6 6`),
    ...(hasFlights && { "copy in flight": flight({ copies: 1 }), "wgmma in flight": flight({ products: 1 }) }),
    "blank: exited or missing": null,
  };
  return Object.entries(samples).map(([words, draw]) => {
    const drawing = new Drawing();
    draw?.(drawing);
    return html("li", {}, draw && drawing.finish(`${GUTTER} 0 ${CELL} ${TALL}`), words);
  });
}
