// The source pane: one file at a time, with the finding's sites and the chosen step's line.

const KEYWORDS = `alignas asm auto bool break case char class const constexpr continue default delete do double else enum
  extern false float for goto if inline int long namespace new nullptr operator return short signed sizeof static struct
  switch template this true typedef typename union unsigned using void volatile while`.split(/\s+/);
const TOKEN = new RegExp(
  [
    /(?<comment>\/\/.*|\/\*.*?(?:\*\/|$))/,
    /(?<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])')/,
    /(?<cuda>\b(?:__\w+|threadIdx|blockIdx|blockDim|gridDim|warpSize|atomic[A-Z]\w*)\b)/,
    new RegExp(`(?<keyword>^\\s*#\\s*\\w+|\\b(?:${KEYWORDS.join("|")})\\b)`),
    /(?<number>\b\d[\w.]*)/,
  ].map((part) => part.source).join("|"),
  "g",
);

/** The style of each unit of a line. `inComment` says whether the line before left a comment open. */
function stylesOf(text, inComment) {
  const styles = Array(text.length).fill("");
  const close = inComment ? text.indexOf("*/") : -2;
  const start = close === -1 ? text.length : close + 2;
  let isOpen = close === -1;
  styles.fill("comment", 0, start);
  for (const { 0: token, index, groups } of text.slice(start).matchAll(TOKEN)) {
    styles.fill(Object.keys(groups).find((name) => groups[name]), start + index, start + index + token.length);
    isOpen = token.startsWith("/*") && !token.endsWith("*/");
  }
  return { styles, isOpen };
}

/** A line as code, with `spans` underlined. */
function highlighted(text, spans = [], styles = stylesOf(text, false).styles) {
  const isMarked = (at) => spans.some(([start, end]) => start <= at && at < end);
  const pieces = [];
  for (let start = 0, end = 1; end <= text.length; end++) {
    if (end < text.length && styles[end] === styles[start] && isMarked(end) === isMarked(start)) continue;
    pieces.push(html(isMarked(start) ? "mark" : "span", { class: styles[start] }, text.slice(start, end)));
    start = end;
  }
  return html("code", {}, pieces);
}

class SourcePane {
  /** `goTo` is told of a click on a line that some step ran, and `goToSite` of one on a site's label. */
  constructor(sources, entry, tracks, goTo, goToSite) {
    Object.assign(this, { sources, entry, tracks, goTo, goToSite, file: null, rows: new Map() });
    replace("source");
  }

  text({ file, line }) {
    return this.sources.get(file)?.[line];
  }

  /** Where the file is gone, the instructions stand for it. */
  linesOf(file) {
    if (this.sources.has(file)) return this.sources.get(file);
    const lines = {};
    const statements = this.tracks.flatMap(({ recording }) => recording.code).map(({ lines, text }) => ({ ...lines[0], text }));
    for (const it of [...this.entry.sites.map((site) => ({ ...site, text: site.instruction })), ...statements]) {
      if (it.file === file && !lines[it.line]?.includes(it.text)) lines[it.line] = `${lines[it.line] ?? ""}${it.text}\n`;
    }
    return lines;
  }

  open(file) {
    const ran = this.tracks.flatMap(({ recording, steps }) => steps.map((step) => recording.code[step.statement].lines[0]));
    const hasRun = new Set(ran.filter((it) => it.file === file).map((it) => it.line));
    const sites = this.entry.sites.map((site, index) => ({ ...site, index })).filter((site) => site.file === file);
    this.rows.clear();
    let [before, inComment] = [0, false];
    const rows = Object.entries(this.linesOf(file)).map(([key, text]) => {
      const [line, isAfterGap] = [Number(key), Number(key) !== before + 1];
      const own = sites.filter((site) => site.line === line);
      const { styles, isOpen } = stylesOf(text, inComment && !isAfterGap);
      const code = highlighted(text.trimEnd(), own.map((site) => site.span).filter(Boolean), styles);
      const link = hasRun.has(line) ? { class: "line ran", click: () => this.goTo(file, line) } : { class: "line" };
      this.rows.set(line, html("div", link, html("span", {}, key), code));
      [before, inComment] = [line, isOpen];
      const labels = own.filter((site) => site.label)
        .map((site) => html("button", { class: "label", click: () => this.goToSite(site.index) }, badge(site.index), html("span", {}, prose(site.label))));
      return [isAfterGap && html("div", { class: "line" }, html("span", {}, "⋮")), this.rows.get(line), labels];
    });
    this.file = file;
    this.listing = html("div", { class: "listing" }, rows);
    replace("source", html("h3", {}, file, !this.sources.has(file) && " (not at hand, so these are its instructions)"), this.listing);
  }

  show({ file, line }) {
    if (file !== this.file) this.open(file);
    this.listing.querySelector(".here")?.classList.remove("here");
    const row = this.rows.get(line);
    row?.classList.add("here");
    if (row) reveal(this.listing, row, 0.3);
  }
}

const badge = (site) => html("span", { class: "badge" }, site + 1);
