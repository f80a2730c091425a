// One run as a picture: a column for each lane, and a row for each step, with time going down.

const [GUTTER, CELL, LABELS] = [34, 10, 122];
const RIGHT = GUTTER + 32 * CELL;
const WIDTH = RIGHT + LABELS;
const [THIN, TALL, BRACKET, ARROWS, BAND, NOTE_LINE] = [4, 14, 10, 30, 18, 12];
const [LONGEST_LABEL, LONGEST_NOTE] = [20, 76];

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
    const x = lanes.map((lane) => middle(lane) - 2.4).join(" ");
    this.over.push(letter && svg("text", { class: "letters", x, y: y + TALL - 4 }, letter.repeat(lanes.length)));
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

function wrapped(text) {
  const lines = [""];
  for (const word of text.replaceAll("`", "").split(" ")) {
    if (lines.at(-1) && lines.at(-1).length + word.length >= LONGEST_NOTE) lines.push("");
    lines[lines.length - 1] += word + " ";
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
    const picture = this.drawing.finish(`0 0 ${WIDTH} ${this.y + 4}`, { role: "img", "aria-label": `The lanes under ${track.title}` });
    this.pane = html("div", { class: "rows" }, ruler(), picture, track.ending && html("p", { class: "ending" }, prose(capital(track.ending))));
    const outcome = track.fails ? "✕ shows the fault" : track.recording.topic.about === "comparison" && track.ending && "≠ ends otherwise";
    const options = html("code", { title: track.options }, track.options);
    this.node = html("div", { class: "track" }, html("h3", {}, track.title, outcome && html("em", {}, outcome), options), this.pane);
  }

  addBand(words, style) {
    this.drawing.under.push(svg("rect", { class: "band", y: this.y + 1, width: WIDTH, height: BAND - 2 }));
    this.drawing.text(style, GUTTER, this.y + BAND - 5.5, words);
    this.y += BAND;
  }

  addNote(words, site) {
    const [lines, isSite] = [wrapped(words), site !== null];
    const height = lines.length * NOTE_LINE + 4;
    this.drawing.over.push(svg("rect", { class: isSite ? "wash" : "band", x: GUTTER, y: this.y + 1, width: WIDTH - GUTTER - 4, height: height - 1, rx: 3 }));
    const style = isSite ? "note site" : "note";
    this.notes.push(lines.map((line, row) => svg("text", { class: style, x: GUTTER + 6, y: this.y + NOTE_LINE * (row + 1) }, line)));
    if (isSite) {
      this.drawing.over.push(svg("circle", { class: "bad", cx: GUTTER - 10, cy: this.y + 9, r: 6.5 }));
      this.drawing.text("letters", GUTTER - 10, this.y + 12, site + 1, "middle");
    }
    this.y += height + 2;
  }

  /** Says what has happened since the step before, and returns whether lanes have rejoined. */
  addPrelude(step, before) {
    const skipped = step.number - (before ? before.number + 1 : 0);
    if (skipped) this.addBand(`⋮  ${skipped.toLocaleString("en")} step${skipped > 1 ? "s" : ""} left out`, "faint");
    if (skipped || !before) this.company = this.track.recording.warps.map(() => LANES.map(() => ALL));
    if (step.warp !== before?.warp) this.addBand(this.track.recording.warps[step.warp], "strong");
    else if (!skipped) {
      const [was, is] = [before.held ?? 0, step.held ?? 0];
      if (is & ~was) this.addNote(`the schedule holds ${laneList(is & ~was)} back`, null);
      if (was & ~is) this.addNote(`the schedule lets ${laneList(was & ~is)} go on`, null);
    }
    const company = this.company[step.warp];
    const rejoins = lanesOf(step.lanes).some((lane) => step.lanes & ~company[lane]);
    lanesOf(step.lanes).forEach((lane) => (company[lane] = step.lanes));
    return rejoins;
  }

  addStep(step, index) {
    const { drawing, track: { recording, steps } } = this;
    const rejoins = this.addPrelude(step, steps[index - 1]);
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
    drawing.idle(idleLanes(step), top, this.y - top);
    look?.labels.forEach((label, row) => {
      const words = label.length > LONGEST_LABEL ? label.slice(0, LONGEST_LABEL - 1) + "…" : label;
      drawing.text(row ? "faint" : "", RIGHT + 6, labelled + 10.5 + row * 11, words);
    });
    if (height === TALL) drawing.text("faint", GUTTER - 4, y + 10.5, recording.code[step.statement].lines[0].line, "end");

    const hit = svg("rect", { class: "hit", x: 1, y: labelled, width: WIDTH - 2, height: this.y - labelled, click: () => this.choose(index) });
    drawing.under.push(hit);
    this.rows.push({ hit, y, isEvent: height === TALL || rejoins });
    for (const { label, lanes, site } of step.marks ?? []) {
      const outline = ([first, last]) => `M${left(first) - 0.5} ${y - 0.5}H${left(last + 1) + 0.5}v${TALL + 1}H${left(first) - 0.5}z`;
      drawing.over.push(svg("path", { class: "outline", d: runsOf(lanes).map(outline).join("") }));
      this.addNote(label, site);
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
      const { lanes, site } = this.track.steps[index]?.marks.find((mark) => mark.side === side) ?? {};
      const example = this.entry.sites[site]?.lane;
      return index >= 0 && { index, x: middle(example != null && has(lanes, example) ? example : lanesOf(lanes)[0]), y: this.rows[index].y };
    };
    const [from, to] = [end(0), end(1)].sort((one, other) => one.index - other.index);
    if (!/-race$|-read$/.test(this.entry.tag) || !from || !to) return null;
    const drawing = new Drawing();
    const head = from.index === to.index ? "" : drawing.arrow("link", [from.x, from.y + TALL], [to.x, to.y], 4);
    const d = drawing.paths.get("link") ?? `M${from.x} ${from.y}C${from.x} ${from.y - 16} ${to.x} ${to.y - 16} ${to.x} ${to.y}`;
    const dots = [from, to].map(({ x, y }) => svg("rect", { class: "link", fill: "none", x: x - 5, y: y - 1, width: 10, height: TALL + 2, rx: 2 }));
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
  return drawing.finish(`0 0 ${WIDTH} 15`, { class: "ruler" });
}

function legend() {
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
    "blank: exited or missing": null,
  };
  return Object.entries(samples).map(([words, draw]) => {
    const drawing = new Drawing();
    draw?.(drawing);
    return html("li", {}, draw && drawing.finish(`${GUTTER} 0 ${CELL} ${TALL}`), words);
  });
}
